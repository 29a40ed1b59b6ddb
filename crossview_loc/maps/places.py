"""The map as a search sees it: a place at every second cell, with the strongest channels."""

import cv2
import numpy as np

from crossview_loc.maps.pack import Level, Tiles
from crossview_loc.runtime.descriptor import CELL_PX, Cells

PLACE_CELLS = 2
PLACE_PX = CELL_PX * PLACE_CELLS
SEARCH_CHANNELS = 48
TEMPLATE_SIDE = 29  # Odd, so that a template has a centre.
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)


def smoothed(cells: Cells) -> Cells:
    """The search channels, blurred so that every second cell stands for its neighbours."""
    channels = np.ascontiguousarray(cells[..., :SEARCH_CHANNELS])
    blurred = cv2.sepFilter2D(channels, -1, _SMOOTHING, _SMOOTHING, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


def under_template(tiles: Tiles, level: Level, column: int, row: int, side: int) -> Cells:
    """A square of places, from the corner of a template that is centred on one."""
    column, row = ((start - TEMPLATE_SIDE // 2) * PLACE_CELLS - 1 for start in (column, row))
    side_cells = side * PLACE_CELLS + 1
    cells = tiles.cells(level, column, row, side_cells, side_cells)
    return smoothed(cells)[1::PLACE_CELLS, 1::PLACE_CELLS]


def count(level: Level, area_m2: float) -> float:
    """How many places of a level an area holds."""
    return area_m2 / (PLACE_PX * level.grid.pixel_m) ** 2
