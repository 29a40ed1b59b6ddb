"""What is steadily wrong in a flight's telemetry, learnt from its fixes."""

import math
from collections import deque
from dataclasses import astuple, replace

import numpy as np

from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.pose import Pose
from crossview_loc.records import Frame

_KEPT_FIXES = 21
_MIN_FIXES = 3
_MIN_MOVE_HEIGHTS = 0.2
# Heading, pitch and roll in degrees, then the log of the height. More scatter is not steady.
_MAX_SCATTER = np.array([10.0, 3.0, 3.0, 0.1])


class Calibration:
    def __init__(self) -> None:
        self._errors: deque[list[float]] = deque(maxlen=_KEPT_FIXES)
        self._last: Pose | None = None
        self._offsets = np.zeros(4)

    @property
    def learnt(self) -> dict[str, float]:
        *angles_deg, log_scale = self._offsets.tolist()
        names = "heading_offset_deg", "pitch_offset_deg", "roll_offset_deg", "height_scale"
        return dict(zip(names, [*angles_deg, math.exp(log_scale)], strict=True))

    def learn(self, recorded: Frame, solved: Pose) -> None:
        """One slope or roof would mislead every fix of a hover alike, so only new ground counts."""
        if self._last and math.dist(self._last.state[:2], solved.state[:2]) < (
            _MIN_MOVE_HEIGHTS * solved.height_agl_m
        ):
            return
        self._last = solved
        angles_deg = zip(solved.state[3:6], astuple(recorded.attitude), strict=True)
        errors = [0.0 if known is None else angle - known for angle, known in angles_deg]
        log_scale = math.log(solved.height_agl_m / recorded.height_agl_m)
        self._errors.append([*errors, 0.0 if math.isnan(log_scale) else log_scale])
        if len(self._errors) >= _MIN_FIXES:
            samples = np.array(self._errors)
            samples[:, 0] = np.unwrap(samples[:, 0], period=360)
            middle = np.median(samples, axis=0)
            is_steady = np.median(abs(samples - middle), axis=0) < _MAX_SCATTER
            middle[0] = math.remainder(middle[0], 360)
            self._offsets = middle * is_steady

    def corrected(self, frame: Frame) -> Frame:
        *offsets_deg, log_scale = self._offsets.tolist()
        if frame.attitude.is_on_gimbal:
            offsets_deg[2] = 0.0  # Its level roll is what earns it a gimbal's trust.
        angles_deg = zip(astuple(frame.attitude), offsets_deg, strict=True)
        return replace(
            frame,
            attitude=Attitude(*(None if a is None else a + offset for a, offset in angles_deg)),
            height_agl_m=frame.height_agl_m * math.exp(log_scale),
        )
