"""The shape of the ground, and how it moves what a camera sees off the plane beneath it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.grid import Grid
from crossview_loc.geo.pose import Pose, project

# A ray is followed to this many times its length over flat ground.
_RAY_SHARES = np.linspace(0, 3, 61)

type Points = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Terrain:
    grid: Grid
    elevations_m: NDArray[np.float32]

    def covers(self, east_m: float, north_m: float) -> bool:
        column, row = project(self.grid.pixel_from_ground, np.array([[east_m, north_m]]))[0]
        return bool(0 <= row < len(self.elevations_m) and 0 <= column < self.elevations_m.shape[1])

    def elevation_m(self, points_m: Points) -> NDArray[np.float64]:
        """Above the sea, at (..., 2) east and north. Past the model's edge, that of the edge."""
        from scipy.ndimage import map_coordinates  # Flat maps need not wait for it.

        places = project(self.grid.pixel_from_ground, points_m.reshape(-1, 2)).T[::-1]
        elevations_m = map_coordinates(self.elevations_m, places, np.float64, 1, "nearest")
        return elevations_m.reshape(points_m.shape[:-1])

    def rise_m(self, pose: Pose, points_m: Points) -> NDArray[np.float64]:
        """Above the ground beneath the camera."""
        return self.elevation_m(points_m) - self.elevation_m(pose.state[:2])

    def flattened_m(self, pose: Pose, points_m: Points) -> Points:
        """Where on the plane the camera sees these points. Any at its own height are far off."""
        drop_shares = np.maximum(1 - self.rise_m(pose, points_m) / pose.height_agl_m, 1e-2)
        return pose.state[:2] + (points_m - pose.state[:2]) / drop_shares[..., None]

    def draped_m(self, pose: Pose, flat_m: Points) -> Points:
        """Where the rays to these (n, 2) points of the plane first meet the ground."""
        below_m, rays_m = pose.state[:2], flat_m - pose.state[:2]
        along_m = below_m + rays_m[:, None] * _RAY_SHARES[:, None]
        clear_m = pose.height_agl_m * (1 - _RAY_SHARES) - self.rise_m(pose, along_m)
        clear_m[:, -1] = np.minimum(clear_m[:, -1], 0)
        ray, hit = np.arange(len(flat_m)), (clear_m <= 0).argmax(axis=1)
        before_m, after_m = clear_m[ray, hit - 1], clear_m[ray, hit]
        shares = _RAY_SHARES[hit - 1] + _RAY_SHARES[1] * before_m / (before_m - after_m)
        return below_m + rays_m * shares[:, None]
