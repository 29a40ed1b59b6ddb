"""A map that lacks some ground, and keeps the look-alike ground around it."""

from dataclasses import astuple

import numpy as np

from crossview_loc.geo.ground_view import footprint_m, mask_of
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import MapPack
from crossview_loc.runtime.descriptor import CELL_PX


class HoledPack(MapPack):
    def __init__(self, path, outline_m):
        super().__init__(path)
        self.outline_m = outline_m

    @classmethod
    def under(cls, pack, frame, position):
        east_north_m = pack.frame.to_east_north_m(position.lat_deg, position.lon_deg)
        pose = Pose(*east_north_m, position.height_agl_m, *astuple(position.attitude))
        return cls(pack.path, footprint_m(frame.camera, pose, pixel_m=np.inf))

    @classmethod
    def east_of(cls, pack, east_m):
        box_m = [(0, -5e3), (5e3, -5e3), (5e3, 5e3), (0, 5e3)]
        return cls(pack.path, np.add(box_m, (east_m, 0)))

    def resampled(self, level, grid, width, height):
        image, valid = super().resampled(level, grid, width, height)
        return image, valid & self._kept(grid, width, height)

    def _kept(self, grid, width, height):
        return ~mask_of(self.outline_m, grid, (width, height))

    def cells(self, level, column, row, width, height):
        grid = level.grid.every(CELL_PX).window(column, row)
        kept = self._kept(grid, width, height)
        return super().cells(level, column, row, width, height) * kept[..., None]
