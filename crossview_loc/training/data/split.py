"""Pictures of two kinds, and how much each view overlaps each tile."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.geo.camera import Image
from crossview_loc.runtime.encoder import mean_grey

# GTA-UAV's thresholds: a pair to learn from, and a right answer.
SEMI_POSITIVE_IOU = 0.14
POSITIVE_IOU = 0.39
_BRIGHTNESS_SAMPLES = 2000

type Random = np.random.Generator


@dataclass(frozen=True, slots=True, eq=False)
class Shot:
    """A picture. `draw` gives RGBA, varied if it gets a generator, or raises `NoFixError`."""

    name: str
    draw: Callable[[Random | None], Image]
    position: tuple[float, float] | None = None
    place: str = ""


@dataclass(frozen=True, slots=True)
class Split:
    """`overlaps` is (views, tiles). Where a data set has only classes, it is 1 within a class."""

    views: Sequence[Shot]
    tiles: Sequence[Shot]
    overlaps: csr_array
    north_up: bool = False  # Views are drawn as the map is, so nothing may turn or flip them.

    @classmethod
    def of(
        cls,
        views: Sequence[Shot],
        tiles: Sequence[Shot],
        rows: Sequence[dict[int, float]],
        north_up: bool = False,
    ) -> "Split":
        """From each view's overlap by tile number."""
        values = np.array([iou for row in rows for iou in row.values()], np.float64)
        columns = np.array([tile for row in rows for tile in row], np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        overlaps = csr_array((values, columns, starts), shape=(len(views), len(tiles)))
        return cls(views, tiles, overlaps, north_up)

    @classmethod
    def by_place(cls, views: Sequence[Shot], tiles: Sequence[Shot]) -> "Split":
        of_place: dict[str, dict[int, float]] = {}
        for number, tile in enumerate(tiles):
            of_place.setdefault(tile.place, {})[number] = 1.0
        return cls.of(views, tiles, [of_place.get(view.place, {}) for view in views])

    def places(self) -> NDArray[np.int64]:
        """A class for each tile."""
        return np.unique([tile.place or tile.name for tile in self.tiles], return_inverse=True)[1]

    def sha256(self) -> str:
        """Tells one training set from another, wherever it is kept."""
        names = "\n".join(shot.name for shot in (*self.views, *self.tiles))
        return hashlib.sha256(names.encode() + self.overlaps.indices.tobytes()).hexdigest()


@dataclass(frozen=True, slots=True)
class Task:
    """One direction of a test. `right` is (queries, gallery)."""

    name: str
    queries: Sequence[Shot]
    gallery: Sequence[Shot]
    right: csr_array
    queries_are_views: bool


def both_ways(split: Split) -> list[Task]:
    right = split.overlaps > POSITIVE_IOU
    return [
        Task("drone to satellite", split.views, split.tiles, right, True),
        Task("satellite to drone", split.tiles, split.views, right.T.tocsr(), False),
    ]


def brightness(tiles: Sequence[Shot]) -> float:
    """The tiles' mean grey, from an even sample if they are many."""
    greys = []
    for tile in tiles[:: 1 + len(tiles) // _BRIGHTNESS_SAMPLES]:
        with suppress(NoFixError):
            greys.append(mean_grey(tile.draw(None)))
    if not greys:
        raise CrossviewError("none of the satellite images can be read: unpack them again")
    return float(np.mean(greys))
