"""An autopilot's messages as attitude, height and raw GNSS. Its fused position is never read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from crossview_loc.config import Config
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.mounting import Quaternion, body_orientation

# Name: MAVLink's number for it, and how often it is asked for.
WANTED_HZ = {
    "ATTITUDE": (30, 30),
    "GLOBAL_POSITION_INT": (33, 10),
    "DISTANCE_SENSOR": (132, 10),
    "GIMBAL_DEVICE_ATTITUDE_STATUS": (285, 20),
    "GPS_RAW_INT": (24, 5),
    "GPS2_RAW": (124, 5),
}
GNSS_SLOTS = {"GPS_RAW_INT": 0, "GPS2_RAW": 1}
_ENU_FROM_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FRD_FROM_FLU = np.diag([1.0, -1, -1])
_FRD_FROM_OPTICAL = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
_YAW_LOCK, _YAW_IN_VEHICLE, _YAW_IN_EARTH = 16, 32, 64
FACING_DOWN = 25
_RANGE_FRESH_S = 0.5


@dataclass(frozen=True, slots=True)
class Reading:
    """One of these is set. With a gimbal, the body is the one that `mount` would need."""

    enu_from_body: Quaternion | None = None
    height_agl_m: float | None = None
    gnss_deg: tuple[float, float] | None = None


def is_yaw_from_north(flags: int) -> bool:
    return bool(flags & _YAW_IN_EARTH or (flags & _YAW_LOCK and not flags & _YAW_IN_VEHICLE))


class Telemetry:
    def __init__(self, config: Config) -> None:
        self._mount, self._datum = config.mount, config.height_datum
        is_feeding = config.autopilot.gps_input or config.autopilot.mavros
        self._own_slot = config.autopilot.gps_id if is_feeding else None
        self._receiver_slot: int | None = None
        self._yaw_rad: float | None = None
        self._upright = 1.0
        self._has_gimbal = False
        self._ranged_s = -math.inf

    def read(self, message: Any, now_s: float) -> Reading | None:
        match kind := message.get_type():
            case "ATTITUDE":
                return self.body([message.yaw, message.pitch, message.roll])
            case "GIMBAL_DEVICE_ATTITUDE_STATUS":
                return self.gimbal(message.q, is_yaw_from_north(message.flags))
            case "DISTANCE_SENSOR" if message.orientation == FACING_DOWN:
                if message.min_distance < message.current_distance < message.max_distance:
                    return self.ranged(message.current_distance / 100, now_s)
            case "GLOBAL_POSITION_INT":
                return self.height(message.relative_alt / 1e3, message.alt / 1e3, now_s)
            case "GPS_RAW_INT" | "GPS2_RAW" if message.fix_type >= 3:
                if (slot := GNSS_SLOTS[kind]) != self._own_slot:
                    return self._gnss(slot, message.lat / 1e7, message.lon / 1e7)
        return None

    def ranged(self, distance_m: float, now_s: float) -> Reading | None:
        if self._datum != "ground":
            return None
        self._ranged_s = now_s
        return Reading(height_agl_m=distance_m * self._upright)

    def height(self, above_home_m: float, above_sea_m: float, now_s: float) -> Reading | None:
        if now_s - self._ranged_s <= _RANGE_FRESH_S:
            return None
        return Reading(height_agl_m=above_sea_m if self._datum == "sea" else above_home_m)

    def body(self, angles_rad: Iterable[float]) -> Reading | None:
        """From yaw, pitch and roll."""
        if not np.isfinite(angles_rad := list(angles_rad)).all():
            return None
        ned_from_frd = Rotation.from_euler("ZYX", angles_rad).as_matrix()
        self._yaw_rad, self._upright = angles_rad[0], float(ned_from_frd[2, 2])
        # Once there is a gimbal, the airframe's attitude is never the camera's.
        if self._has_gimbal:
            return None
        body = Rotation.from_matrix(_ENU_FROM_NED @ ned_from_frd @ _FRD_FROM_FLU)
        x, y, z, w = map(float, body.as_quat())
        return Reading((x, y, z, w))

    def gimbal(self, w_first: Iterable[float], is_from_north: bool) -> Reading | None:
        self._has_gimbal = True
        w_first = list(w_first)
        yaw_rad = 0.0 if is_from_north else self._yaw_rad
        if yaw_rad is None or not 0.5 < math.hypot(*w_first) < 1.5:
            return None
        turn = Rotation.from_euler("Z", yaw_rad) * Rotation.from_quat(w_first, scalar_first=True)
        camera = Attitude.from_rotation(_ENU_FROM_NED @ turn.as_matrix() @ _FRD_FROM_OPTICAL)
        return Reading(body_orientation(camera, self._mount))

    def _gnss(self, slot: int, lat_deg: float, lon_deg: float) -> Reading | None:
        # One receiver only: an honest second one would keep clearing the alarm.
        if self._receiver_slot is None or slot < self._receiver_slot:
            self._receiver_slot = slot
        return Reading(gnss_deg=(lat_deg, lon_deg)) if slot == self._receiver_slot else None
