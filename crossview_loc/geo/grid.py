"""A north-up grid of square pixels in a local frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Grid:
    """`west_m` and `north_m` place the centre of pixel (0, 0). Pixels are (column, row)."""

    west_m: float
    north_m: float
    pixel_m: float

    @property
    def ground_from_pixel(self) -> NDArray[np.float64]:
        return np.array(
            [[self.pixel_m, 0, self.west_m], [0, -self.pixel_m, self.north_m], [0, 0, 1]]
        )

    @property
    def pixel_from_ground(self) -> NDArray[np.float64]:
        return np.linalg.inv(self.ground_from_pixel).astype(np.float64)

    def window(self, column: float, row: float) -> "Grid":
        """The same grid, counted from another pixel."""
        return Grid(
            self.west_m + column * self.pixel_m, self.north_m - row * self.pixel_m, self.pixel_m
        )

    def every(self, step: float) -> "Grid":
        """The grid of every `step`-th pixel."""
        return Grid(self.west_m, self.north_m, self.pixel_m * step)
