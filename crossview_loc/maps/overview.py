"""A pack's imagery as one picture of bounded size."""

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Image
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.pose import project
from crossview_loc.maps.pack import TILE_PX, MapPack

type Bounds = tuple[NDArray[np.float64], NDArray[np.float64]]


def overview(pack: MapPack, side_px: int, bounds_m: Bounds | None = None) -> tuple[Image, Grid]:
    """RGBA of the map between a low and a high corner, or of all of it if they miss it."""
    for level in pack.manifest.levels:
        low_px, high_px = np.zeros(2, int), np.array([level.width_px, level.height_px])
        if bounds_m:
            corners_px = project(level.grid.pixel_from_ground, np.array(bounds_m))
            corners_px = np.sort(corners_px.clip(0, high_px), axis=0).astype(int)
            if np.ptp(corners_px, axis=0).all():
                low_px, high_px = corners_px
        if (high_px - low_px).max() <= side_px:
            break
    # Even the coarsest level of a large map must be reduced, a piece at a time.
    step = -(-int((high_px - low_px).max()) // side_px)
    (left, top), (right, bottom), piece_px = low_px.tolist(), high_px.tolist(), TILE_PX // step
    rgba = np.zeros((-(-(bottom - top) // step), -(-(right - left) // step), 4), np.uint8)
    for row in range(0, rgba.shape[0], piece_px):
        for column in range(0, rgba.shape[1], piece_px):
            part = rgba[row : row + piece_px, column : column + piece_px]
            height_px, width_px = part.shape[:2]
            corner_px = left + column * step, top + row * step
            if pack.has_cells(level, *corner_px, TILE_PX):
                whole = pack.rgba(level, *corner_px, width_px * step, height_px * step)
                part[:] = cv2.resize(whole, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return rgba, level.grid.window(left + (step - 1) / 2, top + (step - 1) / 2).every(step)
