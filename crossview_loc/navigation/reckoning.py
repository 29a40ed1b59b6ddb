"""Dead reckoning: the steps from images or from outside, and the path and speed they add up to."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.pose import Pose
from crossview_loc.navigation.motion import Motion, clockwise
from crossview_loc.navigation.odometry import ImageOdometry
from crossview_loc.navigation.places import MAX_SPEED_M_S
from crossview_loc.records import Frame

# Frames with no usable stamp are taken to be this far apart.
LONG_S = 1000.0
_SPEED_OVER_S = 0.3
_MAX_SPEED_OVER_S = 2.5
_NOMINAL_HEIGHT_M = 100.0
_SAME_HEIGHT_SHARE = 0.1
_FROZEN_S = 0.3
_HOVER_M_S = 1.0
# An outside odometry is taken to be 3% out after 300 m.
_OUTSIDE_M2_PER_M = 0.27


class Reckoning:
    """`path` is continuous and drifts. Its height is as recorded, and its tilt the best known.

    With no recorded height, the images carry the last one on, and the filter learns its scale.
    """

    def __init__(self, config: Config) -> None:
        self._images = ImageOdometry(config.accuracy)
        self.path = self.rest = Pose(
            0, 0, _NOMINAL_HEIGHT_M, 0, config.mount.pitch_deg, config.mount.roll_deg
        )
        self._had_height = True
        self.clock_s = 0.0
        self._time_s: float | None = None
        self.outside: Pose | None = None
        self._recent: deque[tuple[float, Pose]] = deque()
        self._fresh: tuple[Frame, float, bool] | None = None

    @property
    def velocity_m_s(self) -> tuple[float, float] | None:
        """Right and ahead, at the recorded height's scale."""
        if len(self._recent) < 2 or self.clock_s - self._recent[0][0] < _SPEED_OVER_S / 2:
            return None
        since_s, start = self._recent[0]
        apart_m = self.path.state[:2] - start.state[:2]
        right_m, ahead_m = (clockwise(-self.path.heading_deg) @ apart_m).tolist()
        return right_m / (self.clock_s - since_s), ahead_m / (self.clock_s - since_s)

    def check_is_live(self, frame: Frame) -> None:
        """A stuck video link would pass for a perfect hover, and be matched as one."""
        if self._fresh is None or not np.array_equal(frame.image, self._fresh[0].image):
            is_moving = math.hypot(*(self.velocity_m_s or (0, 0))) > _HOVER_M_S
            self._fresh = frame, frame.time_s or 0.0, is_moving
            return
        fresh, since_s, was_moving = self._fresh
        has_moved = (
            frame.attitude != fresh.attitude or abs(frame.height_agl_m - fresh.height_agl_m) > 0
        )
        if (was_moving or has_moved) and (frame.time_s or 0.0) - since_s > _FROZEN_S:
            raise NoFixError("the picture is frozen")

    def by_image(self, frame: Frame) -> tuple[Motion | None, float]:
        """The step to a rectified frame if it can be measured, and the time that it took."""
        known, seconds = frame.attitude, self._seconds_to(frame.time_s)
        has_height = math.isfinite(frame.height_agl_m)
        if (
            has_height
            and not self._had_height
            and (abs(frame.height_agl_m / self.rest.height_agl_m - 1) > _SAME_HEIGHT_SHARE)
        ):  # The learnt scale is of the height that was carried, so the track must start again.
            self._images.forget()
            self.outside = None
        self._had_height = has_height
        rest = replace(
            self.rest,
            height_agl_m=(frame if has_height else self.rest).height_agl_m,
            pitch_deg=self.rest.pitch_deg if known.pitch_deg is None else known.pitch_deg,
            roll_deg=self.rest.roll_deg if known.roll_deg is None else known.roll_deg,
        )
        motion, self.rest, seen = self._images.step(frame, rest, seconds)
        self.path = replace(
            self.path,
            height_agl_m=self.rest.height_agl_m,
            pitch_deg=seen.pitch_deg,
            roll_deg=seen.roll_deg,
        )
        motion = motion or self._outside_step(frame.odometry, seconds)
        self._advance(motion, seconds, frame.time_s, frame.odometry)
        return motion, seconds

    def by_outside(self, time_s: float | None, outside: Pose | None) -> Motion | None:
        """The step to a frame with no usable image. If there is none, the frame is passed over."""
        if motion := self._outside_step(outside, self._seconds_to(time_s)):
            self._images.forget()
            self._advance(motion, motion.seconds, time_s, outside)
        return motion

    def retilt(self, pitch_change_deg: float, roll_change_deg: float) -> None:
        """Correct the tilt that the next step starts from, as the map has shown it."""
        self.rest = replace(
            self.rest,
            pitch_deg=self.rest.pitch_deg + pitch_change_deg,
            roll_deg=self.rest.roll_deg + roll_change_deg,
        )
        self._images.restart(self.rest)

    def _seconds_to(self, time_s: float | None) -> float:
        seconds = 0.0 if time_s is None or self._time_s is None else time_s - self._time_s
        return seconds if 0 < seconds < LONG_S else LONG_S

    def _outside_step(self, outside: Pose | None, seconds: float) -> Motion | None:
        if outside is None or self.outside is None or seconds > _MAX_SPEED_OVER_S:
            return None
        length_m = math.dist(outside.state[:2], self.outside.state[:2])
        if length_m > MAX_SPEED_M_S * seconds:  # It has been reset.
            return None
        aloft = replace(outside, height_agl_m=self.path.height_agl_m)
        variance_m2 = _OUTSIDE_M2_PER_M * length_m
        motion = Motion.between(self.outside, aloft, seconds, variance_m2)
        return replace(motion, is_metric=True)

    def _advance(
        self, motion: Motion | None, seconds: float, time_s: float | None, outside: Pose | None
    ) -> None:
        self.clock_s += seconds
        self._time_s, self.outside = time_s, outside
        if motion is None or seconds > _MAX_SPEED_OVER_S:
            self._recent.clear()
        if motion:
            path = self.path
            east_m, north_m = clockwise(path.heading_deg) @ (motion.right_m, motion.ahead_m)
            self.path = replace(
                path,
                east_m=path.east_m + float(east_m),
                north_m=path.north_m + float(north_m),
                heading_deg=(path.heading_deg + motion.turn_deg) % 360,
            )
        self._recent.append((self.clock_s, self.path))
        while len(self._recent) > 2 and self.clock_s - self._recent[1][0] >= _SPEED_OVER_S:
            self._recent.popleft()
