"""The camera's pose over a plane of ground, and the homography between the two."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.attitude import enu_from_optical
from crossview_loc.geo.camera import Camera


@dataclass(frozen=True, slots=True)
class Pose:
    """The camera in a map's local frame. Angles are as in `Attitude`; slopes are rise over run."""

    east_m: float
    north_m: float
    height_agl_m: float
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    slope_east: float = 0.0
    slope_north: float = 0.0

    @property
    def enu_from_optical(self) -> NDArray[np.float64]:
        return enu_from_optical(self.heading_deg, self.pitch_deg, self.roll_deg)

    def image_from_ground(self, camera: Camera) -> NDArray[np.float64]:
        """The homography from (east_m, north_m) to the pixels of a pinhole camera."""
        drop_m = self.height_agl_m + self.slope_east * self.east_m + self.slope_north * self.north_m
        ray_from_ground = np.array(
            [
                [1, 0, -self.east_m],
                [0, 1, -self.north_m],
                [self.slope_east, self.slope_north, -drop_m],
            ]
        )
        return camera.matrix @ self.enu_from_optical.T @ ray_from_ground


def project(homography: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map (n, 2) points through one homography, or through each of a stack."""
    mapped = points @ homography[..., :2].mT + homography[..., None, :, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])
