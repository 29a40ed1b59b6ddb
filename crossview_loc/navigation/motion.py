"""One step of the camera, as odometry measures it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.pose import Pose


@dataclass(frozen=True, slots=True)
class Motion:
    """Right and ahead are level, and about the heading before the step.

    From images, distances are as long as the recorded height makes them. Else they are metric.
    `change` is what drift grows with: flight heights flown, plus radians turned.
    """

    right_m: float
    ahead_m: float
    turn_deg: float
    seconds: float
    height_agl_m: float
    pitch_deg: float
    change: float
    variance_m2: float
    is_metric: bool = False

    @classmethod
    def between(cls, before: Pose, after: Pose, seconds: float, variance_m2: float) -> Self:
        apart_m = after.east_m - before.east_m, after.north_m - before.north_m
        right_m, ahead_m = (clockwise(-before.heading_deg) @ apart_m).tolist()
        turn_deg = math.remainder(after.heading_deg - before.heading_deg, 360)
        height_agl_m, pitch_deg = after.height_agl_m, after.pitch_deg
        change = math.hypot(*apart_m) / height_agl_m + abs(math.radians(turn_deg))
        return cls(
            right_m, ahead_m, turn_deg, seconds, height_agl_m, pitch_deg, change, variance_m2
        )

    def undone(self) -> Self:
        right_m, ahead_m = (clockwise(-self.turn_deg) @ (-self.right_m, -self.ahead_m)).tolist()
        return replace(self, right_m=right_m, ahead_m=ahead_m, turn_deg=-self.turn_deg)


def clockwise(angle_deg: float) -> NDArray[np.float64]:
    """Turns (right, ahead) at that heading into (east, north)."""
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    return np.array([[cos, sin], [-sin, cos]])
