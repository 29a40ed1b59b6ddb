"""PX4's log."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyulog import ULog
from scipy.spatial.transform import Rotation

from crossview_loc.autopilot.telemetry import FACING_DOWN, is_yaw_from_north
from crossview_loc.config import Config
from crossview_loc.flights.logs.autopilot import Recording, recording
from crossview_loc.flights.logs.log import Log

# Both are receivers' fixes, before the estimator. The first is logged more often.
_RECEIVERS = ["vehicle_gps_position", "sensor_gps"]
_TOPICS = [
    "vehicle_attitude",
    "gimbal_device_attitude_status",
    "vehicle_local_position",
    "home_position",
    "distance_sensor",
    *_RECEIVERS,
]
_SLOTS_PER_TOPIC = 10

type Record = dict[str, Any]


def read(path: Path, config: Config) -> Log:
    with recording(path, config) as made:
        file = ULog(str(path), _TOPICS)
        made.log.start_s, home_down_m = file.start_timestamp / 1e6, 0.0
        for time_s, topic, instance, record in heapq.merge(*map(_records, file.data_list)):
            if topic in _RECEIVERS:
                _add_fix(
                    made, _RECEIVERS.index(topic) * _SLOTS_PER_TOPIC + instance, record, time_s
                )
            elif topic == "home_position":
                home_down_m = record["z"]
            else:
                _add(made, topic, record, time_s, home_down_m)
    return made.log


def _records(data: Any) -> Iterator[tuple[float, str, int, Record]]:
    for index, time_us in enumerate(data.data["timestamp"].tolist()):
        record = {name: column.item(index) for name, column in data.data.items()}
        yield time_us / 1e6, data.name, data.multi_id, record


def _add(made: Recording, topic: str, record: Record, time_s: float, home_down_m: float) -> None:
    telemetry, w_first = made.telemetry, [record.get(f"q[{axis}]", 0) for axis in range(4)]
    match topic:
        case "vehicle_attitude" if made.is_due(time_s) and sum(map(abs, w_first)) > 0:
            turn = Rotation.from_quat(w_first, scalar_first=True)
            made.add(time_s, telemetry.body(turn.as_euler("ZYX").flat))
        case "gimbal_device_attitude_status":
            made.add(time_s, telemetry.gimbal(w_first, is_yaw_from_north(record["device_flags"])))
        case "vehicle_local_position" if record["z_valid"]:
            origin_m = record["ref_alt"] if record["z_global"] else float("nan")
            down_m = record["z"]
            made.add(time_s, telemetry.height(home_down_m - down_m, origin_m - down_m, time_s))
        case "distance_sensor" if record["orientation"] == FACING_DOWN:
            if record["min_distance"] < record["current_distance"] < record["max_distance"]:
                made.add(time_s, telemetry.ranged(record["current_distance"], time_s))


def _add_fix(made: Recording, slot: int, record: Record, time_s: float) -> None:
    if record.get("fix_type", 0) < 3:
        return
    if "lat" in record:  # Before 1.15.
        made.receivers[slot].add(time_s, record["lat"] / 1e7, record["lon"] / 1e7)
    else:
        made.receivers[slot].add(time_s, record.get("latitude_deg"), record.get("longitude_deg"))
    if made.log.utc_s is None and record.get("time_utc_usec"):
        made.log.utc_s = record["time_utc_usec"] / 1e6 - time_s
