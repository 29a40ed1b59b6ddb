"""The overlapping square tiles that the papers' encoders describe."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Image
from crossview_loc.geo.pose import project
from crossview_loc.maps.pack import TILE_PX, Level, Tiles

# On the level that suits a view, a tile this wide covers about as much ground as the view.
SIDE_PX = 256
STRIDE_PX = SIDE_PX // 4
_CORNERS_PX = SIDE_PX / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


@dataclass(frozen=True, slots=True)
class Tiling:
    """The tiles of one level. A tile's centre is the top left corner of pixel (column, row)."""

    level: Level
    centres_px: NDArray[np.int32]

    @classmethod
    def of(cls, source: Tiles, level: Level, stride_px: int) -> "Tiling":
        """Every tile whose centre has data."""
        centres_px = []
        for stored in level.tiles():
            column, row = (TILE_PX * place for place in stored)
            alpha = source.rgba(level, column, row, *level.tile_size_px(*stored))[..., 3]
            first_px = min(stride_px, level.width_px, level.height_px) // 2
            found = np.argwhere(alpha[first_px::stride_px, first_px::stride_px])[:, ::-1]
            centres_px.append(found * stride_px + (column + first_px, row + first_px))
        return cls(level, np.concatenate(centres_px).astype(np.int32))

    def __len__(self) -> int:
        return len(self.centres_px)

    @property
    def side_m(self) -> float:
        return SIDE_PX * self.level.grid.pixel_m

    def centres_m(self, tiles: NDArray[np.integer] | slice = np.s_[:]) -> NDArray[np.float64]:
        return project(self.level.grid.ground_from_pixel, self.centres_px[tiles] - 0.5)

    def outline_m(self, tile: int) -> NDArray[np.float64]:
        return project(self.level.grid.ground_from_pixel, self.centres_px[tile] - 0.5 + _CORNERS_PX)

    def draw(self, source: Tiles, tile: int, shift_px: NDArray[np.integer] | int = 0) -> Image:
        column, row = (self.centres_px[tile] + shift_px - SIDE_PX // 2).tolist()
        return source.rgba(self.level, column, row, SIDE_PX, SIDE_PX)
