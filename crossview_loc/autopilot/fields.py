"""A position in each autopilot's own fields and units. docs/autopilot.md gives the reasons."""

import math
from typing import Any

from crossview_loc.geo.geodesy import SIGMAS_95
from crossview_loc.records import Position

# Twice what ArduPilot's health check needs, so that one lost message does not fail it.
PERIOD_S = 0.1
# The least that ArduPilot arms on, so that any working receiver has more satellites.
SATELLITES, HDOP = 6, 1.4
_NO_FIX, _FIX_3D = 1, 3
_UNKNOWN_DOP = 99.99
_IGNORE_ALTITUDE, _IGNORE_VDOP, _IGNORE_CLIMB, _IGNORE_VERTICAL_ACCURACY = 1, 4, 16, 128
GPS_EPOCH_S = 315_964_800 - 18  # In Unix time, less the leap seconds since.
WEEK_S = 604_800
_PX4_VISION = 2


def gps_input(position: Position | None, unix_s: float, gps_id: int) -> dict[str, Any]:
    """ArduPilot's GPS_INPUT, but for `time_usec`, which MAVROS takes from the header."""
    week, week_ms = divmod(max(round(1e3 * (unix_s - GPS_EPOCH_S)), 0), 1000 * WEEK_S)
    fields: dict[str, Any] = {
        "gps_id": gps_id,
        "ignore_flags": _IGNORE_ALTITUDE | _IGNORE_VDOP | _IGNORE_CLIMB | _IGNORE_VERTICAL_ACCURACY,
        "time_week": week,
        "time_week_ms": week_ms,
        "fix_type": _NO_FIX,
        "hdop": _UNKNOWN_DOP,
        "vdop": _UNKNOWN_DOP,
        **dict.fromkeys(("lat", "lon", "satellites_visible", "yaw"), 0),
        **dict.fromkeys(("alt", "vn", "ve", "vd", "vert_accuracy"), 0.0),
        **dict.fromkeys(("speed_accuracy", "horiz_accuracy"), 1e3),
    }
    # ArduPilot would go on using the last velocity that it had.
    if position is None or position.velocity is None:
        return fields
    return fields | {
        "fix_type": _FIX_3D,
        "lat": round(position.lat_deg * 1e7),
        "lon": round(position.lon_deg * 1e7),
        "vn": position.velocity.north_m_s,
        "ve": position.velocity.east_m_s,
        "speed_accuracy": position.velocity.sigma_m_s,
        "horiz_accuracy": position.error_m / SIGMAS_95,
        "satellites_visible": SATELLITES,
        "hdop": HDOP,
    }


def aux_global_position(position: Position, unix_s: float, source_id: int) -> dict[str, Any]:
    """The fields of every PX4 release's message; each has some of them.

    The reset counter stays 0, since a change would let a position past PX4's own gate.
    """
    return {
        "timestamp": round(unix_s * 1e6),
        "timestamp_sample": round(unix_s * 1e6),
        "id": source_id,
        "source": _PX4_VISION,
        "lat": position.lat_deg,
        "lon": position.lon_deg,
        "lat_lon_valid": True,
        "eph": position.error_m / SIGMAS_95,
        **dict.fromkeys(("alt", "alt_ellipsoid", "epv"), math.nan),
        "alt_valid": False,
    }
