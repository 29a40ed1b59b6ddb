"""Each fix alone, as a position whose error includes the map's own."""

import numpy as np

from crossview_loc.config import Config
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.geodesy import SIGMAS_95, LocalFrame, radius_95_m
from crossview_loc.records import Estimate, Fix, Position


class Navigator:
    def __init__(self, frame: LocalFrame, config: Config) -> None:
        self._frame = frame
        self._accuracy = config.accuracy

    def update(self, name: str, time_s: float | None, fix: Fix | str) -> Estimate:
        """The estimate for a frame, from its fix or from the reason why it has none."""
        if isinstance(fix, str):
            return Estimate(name, time_s, reason=fix)
        map_variance_m2 = (self._accuracy.map_error_m / SIGMAS_95) ** 2
        covariance_m2 = np.array(fix.covariance_m2) + map_variance_m2 * np.eye(2)
        error_m = radius_95_m(covariance_m2)
        if error_m > self._accuracy.max_error_m:
            return Estimate(name, time_s, reason="position too uncertain")
        pose = fix.pose
        lat_deg, lon_deg = self._frame.to_lat_lon_deg(pose.east_m, pose.north_m)
        heading_deg = (pose.heading_deg + self._frame.grid_north_deg(lat_deg, lon_deg)) % 360
        position = Position(
            lat_deg,
            lon_deg,
            error_m,
            covariance_m2.tolist(),
            pose.height_agl_m,
            Attitude(heading_deg, pose.pitch_deg, pose.roll_deg),
        )
        return Estimate(name, time_s, position)
