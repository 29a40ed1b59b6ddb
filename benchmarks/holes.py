"""A map that lacks some ground, and keeps the look-alike ground around it."""

from dataclasses import astuple

import cv2
import numpy as np

from crossview_loc.geo.ground_view import footprint_m
from crossview_loc.geo.pose import Pose, project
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

    def cells(self, level, column, row, width, height):
        grid = level.grid.every(CELL_PX).window(column, row)
        outline = project(grid.pixel_from_ground, self.outline_m).round().astype(np.int32)
        hole = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline, 1)
        return super().cells(level, column, row, width, height) * (hole == 0)[..., None]
