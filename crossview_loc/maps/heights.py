"""What a frame's height says about its height above the ground, anywhere on a map."""

import math

import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Frame


class Heights:
    def __init__(self, pack: MapPack, config: Config) -> None:
        self._served_m, self._terrain = pack.manifest.heights_agl_m, pack.terrain
        self._datum_m = 0.0
        if config.height_datum == "ground":
            return
        if self._terrain is None:
            raise CrossviewError(
                f"height_datum is {config.height_datum}, and {pack.path} has no terrain: rerun "
                "`crossview map` with --dem"
            )
        if config.height_datum == "takeoff" and (takeoff_deg := config.takeoff_lat_lon_deg):
            east_north_m = pack.frame.to_east_north_m(*takeoff_deg)
            if not self._terrain.covers(*east_north_m):
                raise CrossviewError(
                    f"takeoff {config.takeoff} is not on {pack.path}: give latitude, then longitude"
                )
            self._datum_m = float(self._terrain.elevation_m(np.array(east_north_m)))
        elevations_m = self._terrain.elevations_m
        self._lowest_m, self._highest_m = float(elevations_m.min()), float(elevations_m.max())

    def range_agl_m(self, frame: Frame) -> tuple[float, float]:
        """The heights to search, while the place is unknown."""
        if math.isfinite(frame.height_agl_m):
            return frame.height_agl_m, frame.height_agl_m
        if frame.altitude_m is None:
            return self._served_m
        above_sea_m = frame.altitude_m + self._datum_m
        if (high_m := above_sea_m - self._lowest_m) < 1:
            raise NoFixError("the height is below all the terrain: check height_datum")
        return max(above_sea_m - self._highest_m, min(self._served_m[0], high_m)), high_m

    def expected_agl_m(self, frame: Frame, pose: Pose) -> float:
        """At a proposed place. With no height at all, the proposal's own."""
        if math.isfinite(frame.height_agl_m):
            return frame.height_agl_m
        if self._terrain is None or frame.altitude_m is None:
            return pose.height_agl_m
        ground_m = float(self._terrain.elevation_m(pose.state[:2]))
        return max(frame.altitude_m + self._datum_m - ground_m, 1.0)
