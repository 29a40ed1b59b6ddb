"""A DJI flight record, as AirData exports it."""

import logging
from contextlib import suppress
from pathlib import Path

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights.logs.log import Log
from crossview_loc.flights.series import MIN_SATELLITES
from crossview_loc.geo.attitude import Attitude
from crossview_loc.tables import Row, read_table

CLOCK = "time(millisecond)"
_UNITS_M = {"(feet)": 0.3048, "(meters)": 1.0}


def read(path: Path, config: Config) -> Log:
    log, was_filming = Log.empty(path), False
    # Its height above the ground is looked up from GNSS, so it would leak the truth.
    height = "altitude_above_sealevel" if config.height_datum == "sea" else "height_above_takeoff"
    times_s, utcs_s, faults = [], [], []
    for row in read_table(path, [CLOCK]):
        try:
            if (time_ms := row.number(CLOCK)) is None:
                continue
            if not row.text(CLOCK).isdecimal():
                raise CrossviewError(
                    f"{row.where}: {CLOCK} must be a whole number, in digits alone"
                )
            _add(log, row, time_s := time_ms / 1e3, height)
            is_filming = bool(row.number("isvideo"))
        except CrossviewError as fault:
            faults.append(fault)
            continue
        times_s.append(time_s)
        if is_filming:
            start_s = log.recordings.pop()[0] if was_filming else time_s
            log.recordings.append((start_s, time_s))
        was_filming = is_filming
        with suppress(CrossviewError):  # Only dated frames need it, and they then say so.
            if (date_s := row.time_s("datetime(utc)")) is not None:
                utcs_s.append(date_s - time_s)
    if len(faults) > len(times_s):
        raise faults[0]
    if faults:
        logging.getLogger(__name__).warning("Skipped %d rows: %s", len(faults), faults[0])
    # The dates are cut to whole seconds.
    log.start_s, log.utc_s = min(times_s, default=0), max(utcs_s, default=None)
    return log


def _add(log: Log, row: Row, time_s: float, height: str) -> None:
    satellites = row.number("satellites")
    if satellites is None or satellites >= MIN_SATELLITES:
        log.gnss.add(time_s, row.number("lat"), row.number("lon"))
    for unit, unit_m in _UNITS_M.items():
        if (value := row.number(height + unit)) is not None:
            log.heights_m.add(time_s, value * unit_m)
    yaw_deg, pitch_deg, roll_deg = (
        row.number(f"gimbal_{axis}(degrees)") for axis in ("heading", "pitch", "roll")
    )
    if yaw_deg is not None and pitch_deg is not None and (yaw_deg or pitch_deg):
        log.add_attitude(time_s, Attitude.from_gimbal(yaw_deg, pitch_deg, roll_deg or 0))
    else:
        log.add_attitude(time_s, Attitude(row.number("compass_heading(degrees)")))
