"""A large map's shortlist: a coarse summary of the ground about each place, in FAISS."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import product

import cv2
import faiss
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crossview_loc.geo.pose import project
from crossview_loc.maps.pack import TILE_PX, Level, Tiles
from crossview_loc.maps.places import PLACE_PX, TEMPLATE_SIDE, under_template
from crossview_loc.maps.staging import Staging
from crossview_loc.records import Window
from crossview_loc.runtime.descriptor import Cells

# A summary is this many samples square, this many places apart. So are the summaries.
_SAMPLES, _STEP_PLACES = 9, 2
_CHANNELS = 32
_BLUR_PLACES = 1.0
_WIDTH = _SAMPLES**2 * _CHANNELS
_RECIPE = f"PQ{_WIDTH // 4}x4fs"
_TILE_PLACES = TILE_PX // PLACE_PX
_SHARD_TILES = 8
_KEPT_SHARDS = 16  # Of 21 MB each.
_TRAINING_TILES = 4
_HITS_PER_QUERY = 20

type Places = NDArray[np.int32]


def _summaries(places: Cells) -> Cells:
    """(rows, columns, width), for every second position of a template on a square of places."""
    strongest = np.ascontiguousarray(places[..., :_CHANNELS])
    blurred = np.asarray(cv2.GaussianBlur(strongest, (0, 0), _BLUR_PLACES), np.float32)
    margin = TEMPLATE_SIDE // 2 - _SAMPLES // 2 * _STEP_PLACES
    samples = blurred[margin:-margin:_STEP_PLACES, margin:-margin:_STEP_PLACES]
    windows = sliding_window_view(samples, (_SAMPLES, _SAMPLES), axis=(0, 1))
    summaries = windows.transpose(0, 1, 3, 4, 2).reshape(*windows.shape[:2], _WIDTH)
    # Or bold ground would crowd the list, whatever is asked.
    return summaries / (np.linalg.norm(summaries, axis=2, keepdims=True) + np.float32(1e-6))


def _of_tile(tiles: Tiles, level: Level, column: int, row: int) -> tuple[Cells, Places]:
    """The summaries that are centred on data, and their places."""
    corner = column * _TILE_PLACES, row * _TILE_PLACES
    summaries = _summaries(under_template(tiles, level, *corner, _TILE_PLACES + TEMPLATE_SIDE - 1))
    has_data = summaries[..., _WIDTH // 2] != 0
    places = np.argwhere(has_data)[:, ::-1] * _STEP_PLACES + corner
    return summaries[has_data], places.astype("<i4")


def shards(level: Level) -> Iterator[tuple[int, int]]:
    return ((x, y) for x, y in level.tiles() if not (x % _SHARD_TILES or y % _SHARD_TILES))


def _with_data(
    tiles: Tiles, level: Level, corners: Iterator[tuple[int, int]]
) -> list[tuple[int, int]]:
    return [corner for corner in corners if tiles.has(level.member("dense.i8", *corner))]


def empty_index(tiles: Tiles, level: Level) -> faiss.Index:
    """One whose codes are trained on tiles from all over a level."""
    corners = _with_data(tiles, level, level.tiles())
    chosen = np.random.default_rng(0).permutation(corners)[:_TRAINING_TILES].tolist()
    index = faiss.index_factory(_WIDTH, _RECIPE, faiss.METRIC_INNER_PRODUCT)
    index.train(np.concatenate([_of_tile(tiles, level, *corner)[0] for corner in chosen]))
    return index


def write_shard(staging: Staging, empty: faiss.Index, level: Level, column: int, row: int) -> None:
    if staging.has(member := level.member("shortlist.faiss", column, row)):
        return
    square = product(range(column, column + _SHARD_TILES), range(row, row + _SHARD_TILES))
    index, places = faiss.deserialize_index(faiss.serialize_index(empty)), []
    faiss.omp_set_num_threads(1)
    for corner in _with_data(staging, level, square):
        summaries, own = _of_tile(staging, level, *corner)
        index.add(summaries)
        places.append(own)
    if index.ntotal:
        staging.write(level.member("shortlist.i32", column, row), np.concatenate(places).tobytes())
        staging.write(member, faiss.serialize_index(index).tobytes())


class Shortlist:
    """Loads a shard when a search first reaches it."""

    def __init__(self, tiles: Tiles, pool: Executor) -> None:
        self._tiles, self._pool = tiles, pool
        self._shard = functools.lru_cache(_KEPT_SHARDS)(self._load)

    def search(self, level: Level, templates: Cells, count: int, window: Window | None) -> Places:
        """The (column, row) of up to `count` distinct places, likeliest first."""
        queries = np.concatenate([_summaries(template)[0] for template in templates])
        grid = level.grid.every(PLACE_PX)

        def hits(corner: tuple[int, int]) -> tuple[NDArray[np.float32], Places]:
            index, places = self._shard(level, corner)
            faiss.omp_set_num_threads(1)
            scores, numbers = index.search(queries, _HITS_PER_QUERY)
            scores, places = scores[numbers >= 0], places[numbers[numbers >= 0]]
            if window is None:
                return scores, places
            inside = window.holds(project(grid.ground_from_pixel, places.astype(np.float64)))
            return scores[inside], places[inside]

        corners = [
            corner
            for corner in shards(level)
            if self._tiles.has(level.member("shortlist.faiss", *corner))
            and (
                window is None
                or window.meets(level.grid.every(TILE_PX).window(*corner), _SHARD_TILES)
            )
        ]
        if not corners:
            return np.zeros((0, 2), np.int32)
        scores, places = map(np.concatenate, zip(*self._pool.map(hits, corners), strict=True))
        return _apart(places[np.argsort(-scores)].tolist(), count)

    def _load(self, level: Level, corner: tuple[int, int]) -> tuple[faiss.Index, Places]:
        index, places = (
            self._tiles.stored(level.member(f"shortlist.{suffix}", *corner))
            for suffix in ("faiss", "i32")
        )
        return (
            faiss.deserialize_index(index.view(np.uint8)),
            places.view("<i4").reshape(-1, 2),
        )


def _apart(places: Sequence[Sequence[int]], count: int) -> Places:
    """The first of each group of neighbours."""
    kept: list[tuple[int, int]] = []
    taken: set[tuple[int, ...]] = set()
    for column, row in places:
        if (column, row) not in taken and len(kept) < count:
            kept.append((column, row))
            around = (range(at - _STEP_PLACES, at + _STEP_PLACES + 1) for at in (column, row))
            taken.update(product(*around))
    return np.array(kept, np.int32).reshape(-1, 2)
