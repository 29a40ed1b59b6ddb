"""ArduPilot's own binary log."""

import math
from pathlib import Path
from typing import Any

from pymavlink.DFReader import DFReader_binary
from scipy.spatial.transform import Rotation

from crossview_loc.autopilot.fields import GPS_EPOCH_S, WEEK_S
from crossview_loc.autopilot.telemetry import FACING_DOWN
from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights.logs.autopilot import Recording, recording
from crossview_loc.flights.logs.log import Log

_KINDS = ["PARM", "ATT", "MNT", "POS", "RFND", "GPS", "GPS2"]
_MAGIC = b"\xa3\x95"
_RANGE_IS_GOOD = 4


def read(path: Path, config: Config) -> Log:
    with path.open("rb") as head:
        if _MAGIC not in head.read(1024):
            raise CrossviewError(f"{path} is not an ArduPilot log: give the .bin from its card")
    with recording(path, config) as made, DFReader_binary(str(path)) as file:
        while message := file.recv_match(type=_KINDS):
            record = message.to_dict()
            time_s = record["TimeUS"] / 1e6
            made.log.start_s = made.log.start_s or time_s
            _add(made, record, time_s)
    return made.log


def _add(made: Recording, record: dict[str, Any], time_s: float) -> None:
    telemetry = made.telemetry
    match kind := record["mavpackettype"]:
        case "PARM":
            made.note_parameter(record["Name"], record["Value"])
        case "ATT" if made.is_due(time_s):
            angles_rad = [math.radians(record[axis]) for axis in ("Yaw", "Pitch", "Roll")]
            made.add(time_s, telemetry.body(angles_rad))
        case "MNT" if record.get("I") == 0:
            is_from_north = math.isfinite(record["YawE"])
            angles_deg = [record[a] for a in ("YawE" if is_from_north else "YawB", "Pitch", "Roll")]
            if math.isfinite(sum(angles_deg)):
                turn = Rotation.from_euler("ZYX", angles_deg, degrees=True)
                w_first = turn.as_quat(scalar_first=True).flat
                made.add(time_s, telemetry.gimbal(w_first, is_from_north))
        case "POS":
            made.add(time_s, telemetry.height(record["RelHomeAlt"], record["Alt"], time_s))
        case "RFND" if (record.get("Orient"), record.get("Stat")) == (FACING_DOWN, _RANGE_IS_GOOD):
            made.add(time_s, telemetry.ranged(record["Dist"], time_s))
        case "GPS" | "GPS2" if record["Status"] >= 3:
            slot = record.get("I", int(kind == "GPS2"))
            made.receivers[slot].add(time_s, record["Lat"], record["Lng"])
            if made.log.utc_s is None and record["GWk"]:
                made.log.utc_s = GPS_EPOCH_S + record["GWk"] * WEEK_S + record["GMS"] / 1e3 - time_s
