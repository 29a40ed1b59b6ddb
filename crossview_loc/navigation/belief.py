"""A Kalman filter for one place: position, heading, and true height over recorded height."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.pose import Pose
from crossview_loc.navigation.motion import Motion, clockwise
from crossview_loc.records import Fix

_FIX_HEADING_SIGMA_RAD = math.radians(2.0)
_FIX_SCALE_SIGMA = 0.04
# Relief and tilt mislead neighbouring fixes alike, so this much of their variance never averages.
_STEADY_SHARE = 0.5
# What odometry loses over one flight height, or one radian of turn: in heights, and in heading.
_DRIFT_HEIGHTS = 0.04
_DRIFT_RAD = math.radians(1.2)
_CREEP_M2_PER_S = 0.5
# The ground keeps its slope for about this far, and the recorded height does not follow it.
_HILL_M = 100.0
_GATE_SIGMAS = 4.0

type Matrix = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Belief:
    """`mean` is east_m, north_m, heading_rad and the log of the height's scale.

    `steady_m2` is the part of the position's error that more fixes do not remove.
    """

    mean: Matrix
    covariance: Matrix
    steady_m2: Matrix

    @classmethod
    def of(cls, fix: Fix, recorded_height_agl_m: float) -> Self:
        pose, covariance_m2 = fix.pose, np.array(fix.covariance_m2)
        log_scale = math.log(pose.height_agl_m / recorded_height_agl_m)
        covariance = np.diag([0, 0, _FIX_HEADING_SIGMA_RAD**2, _FIX_SCALE_SIGMA**2])
        covariance[:2, :2] = (1 - _STEADY_SHARE) * covariance_m2
        mean = np.array([pose.east_m, pose.north_m, math.radians(pose.heading_deg), log_scale])
        return cls(mean, covariance, _STEADY_SHARE * covariance_m2)

    @property
    def covariance_m2(self) -> Matrix:
        """Of the position, about the map."""
        return self.covariance[:2, :2] + self.steady_m2

    def place(self, rest: Pose) -> Pose:
        """A pose at rest, put where this believes it is."""
        east_m, north_m, heading_rad, log_scale = self.mean.tolist()
        return replace(
            rest,
            east_m=east_m,
            north_m=north_m,
            heading_deg=math.degrees(heading_rad) % 360,
            height_agl_m=rest.height_agl_m * math.exp(log_scale),
        )

    def scale_of(self, motion: Motion) -> float:
        """True metres for each of the motion's."""
        return 1.0 if motion.is_metric else math.exp(self.mean[3])

    def moved(self, motion: Motion, slope_sigma_deg: float) -> Self:
        scale = self.scale_of(motion)
        step_m = scale * clockwise(math.degrees(self.mean[2])) @ (motion.right_m, motion.ahead_m)
        length_m, height_m = math.hypot(*step_m), motion.height_agl_m * math.exp(self.mean[3])
        variance_m2 = motion.variance_m2 * scale**2
        position_m2 = (
            variance_m2
            + (_DRIFT_HEIGHTS * height_m) ** 2 * motion.change
            + _CREEP_M2_PER_S * min(motion.seconds, 1)
        )
        scale_2 = (math.radians(slope_sigma_deg) / height_m) ** 2 * length_m * _HILL_M
        # Seen obliquely, ground that slopes sideways passes for a turn.
        heading_rad2 = (
            _DRIFT_RAD**2 * motion.change
            + variance_m2 / height_m**2 / 4
            + scale_2 * math.cos(math.radians(motion.pitch_deg)) ** 2
        )
        jacobian = np.eye(4)
        jacobian[:2, 2] = step_m[1], -step_m[0]
        jacobian[:2, 3] = 0 if motion.is_metric else step_m
        noise = np.diag([position_m2, position_m2, heading_rad2, scale_2])
        return replace(
            self,
            mean=self.mean + np.array([*step_m, math.radians(motion.turn_deg), 0]),
            covariance=jacobian @ (self.covariance + noise) @ jacobian.T,
        )

    def agrees_with(self, other: "Belief") -> bool:
        apart = self._apart(other)[:3]
        spread = (self.covariance + other.covariance)[:3, :3]
        spread[:2, :2] += self.steady_m2 + other.steady_m2
        return bool(apart @ np.linalg.solve(spread, apart) < _GATE_SIGMAS**2)

    def joined(self, other: "Belief") -> "Belief":
        gain = self.covariance @ np.linalg.inv(self.covariance + other.covariance)
        covariance = self.covariance - gain @ self.covariance
        share = float(np.trace(gain[:2, :2])) / 2
        return Belief(
            self.mean + gain @ self._apart(other),
            (covariance + covariance.T) / 2,
            (1 - share) * self.steady_m2 + share * other.steady_m2,
        )

    def widened_to(self, other: "Belief") -> Self:
        """The same belief, with an error that takes in the other place."""
        apart_m = self._apart(other)[:2]
        return replace(self, steady_m2=self.steady_m2 + np.outer(apart_m, apart_m) / 2)

    def _apart(self, other: "Belief") -> Matrix:
        apart = other.mean - self.mean
        apart[2] = math.remainder(apart[2], math.tau)
        return apart
