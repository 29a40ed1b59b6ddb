"""A ground station's MAVLink log."""

from contextlib import closing
from pathlib import Path
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega

from crossview_loc.autopilot.fields import HDOP, SATELLITES
from crossview_loc.autopilot.telemetry import GNSS_SLOTS
from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights.logs.autopilot import Recording, recording
from crossview_loc.flights.logs.log import Log


def read(path: Path, config: Config) -> Log:
    wanted, vehicles = config.autopilot.system_id, set()
    with recording(path, config) as made, closing(mavutil.mavlogfile(str(path))) as file:
        file.mav = ardupilotmega.MAVLink(file)
        file.mav.robust_parsing, file.first_byte = True, False
        while message := file.recv_msg():
            if message.get_type() == "BAD_DATA":
                continue
            if made.log.utc_s is None:
                made.log.start_s, made.log.utc_s = message._timestamp, 0.0
            if message.get_type() == "ATTITUDE":
                vehicles.add(message.get_srcSystem())
            if message.get_srcSystem() == wanted or message.get_type() == "GPS_INPUT":
                _add(made, message, message._timestamp)
    if vehicles and wanted not in vehicles:
        raise CrossviewError(
            f"{path} has no vehicle {wanted}: set autopilot.system_id to one of {sorted(vehicles)}"
        )
    return made.log


def _add(made: Recording, message: Any, time_s: float) -> None:
    match kind := message.get_type():
        case "PARAM_VALUE":
            made.note_parameter(message.param_id, message.param_value)
        case "GPS_INPUT":
            made.fed_slots.add(message.gps_id)
        case "GPS_RAW_INT" | "GPS2_RAW":
            # A log may lack the parameters, but our own fixes always carry these two figures.
            is_ours = (
                message.satellites_visible == SATELLITES and abs(message.eph - 100 * HDOP) <= 1
            )
            if message.fix_type >= 3 and not is_ours:
                made.receivers[GNSS_SLOTS[kind]].add(time_s, message.lat / 1e7, message.lon / 1e7)
        case _:
            made.add(time_s, made.telemetry.read(message, time_s))
