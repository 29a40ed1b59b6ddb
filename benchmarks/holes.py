"""A map that lacks the ground a frame shows, and keeps the look-alike ground around it."""

from dataclasses import astuple

import cv2
import numpy as np

from crossview_loc.geo.ground_view import footprint_m
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.pack import MapPack
from crossview_loc.runtime.descriptor import CELL_PX


class HoledPack(MapPack):
    def __init__(self, path, frame, position):
        super().__init__(path)
        east_north_m = self.frame.to_east_north_m(position.lat_deg, position.lon_deg)
        pose = Pose(*east_north_m, position.height_agl_m, *astuple(position.attitude))
        self.outline_m = footprint_m(frame.camera, pose, pixel_m=np.inf)

    def cells(self, level, column, row, width, height):
        grid = level.grid.every(CELL_PX).window(column, row)
        outline = project(grid.pixel_from_ground, self.outline_m).round().astype(np.int32)
        hole = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline, 1)
        return super().cells(level, column, row, width, height) * (hole == 0)[..., None]
