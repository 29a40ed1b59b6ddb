"""Matching small blocks of a ground view, each on its own, against the map nearby."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crossview_loc.runtime.descriptor import Cells

REACH_CELLS = 6
PATCH_CELLS = 3  # A block is 2 x 2 patches, and blocks start at every patch.
OVERLAP = 4  # So each cell counts in this many blocks.
_SPAN = 2 * REACH_CELLS + 1
_MIN_SHARED_CELLS = 18


@dataclass(frozen=True, slots=True)
class Blocks:
    """Blocks that both the view and the map cover. Positions are (column, row), in cells."""

    centres: NDArray[np.float64]
    shifts: NDArray[np.float64]
    scores: NDArray[np.float32]  # (blocks, down, across): mean similarity at each shift


def match_blocks(view: Cells, surroundings: Cells) -> Blocks:
    """Find each block's best shift. `surroundings` is the map under the view, plus the reach."""
    rows, columns = view.shape[:2]
    # Each view row against whole map rows is one matrix product; the band in reach is kept.
    map_rows = sliding_window_view(surroundings.mT.copy(), _SPAN, axis=0).transpose(0, 3, 1, 2)
    products = sliding_window_view(view[:, None] @ map_rows, _SPAN, axis=3)
    similarity = np.diagonal(products, axis1=2, axis2=3).transpose(0, 3, 1, 2).copy()

    inner = slice(REACH_CELLS, -REACH_CELLS)
    shared = view.any(axis=2) & surroundings[inner, inner].any(axis=2)
    row, column = np.mgrid[:rows, :columns]
    totals = _block_sums(np.stack([column, row, np.ones_like(row)], axis=2) * shared[..., None])
    usable = totals[..., 2] >= _MIN_SHARED_CELLS
    totals = totals[usable]
    scores = (_block_sums(similarity)[usable] / totals[:, 2, None, None]).astype(np.float32)

    down, across = np.divmod(scores.reshape(-1, _SPAN**2).argmax(axis=1), _SPAN)
    around = np.pad(scores, ((0, 0), (1, 1), (1, 1)), mode="reflect")
    block, steps = np.arange(len(scores))[:, None], np.arange(3)
    shifts = np.column_stack(
        [
            across + _vertex(around[block, down[:, None] + 1, across[:, None] + steps]),
            down + _vertex(around[block, down[:, None] + steps, across[:, None] + 1]),
        ]
    )
    return Blocks(totals[:, :2] / totals[:, 2:], shifts - REACH_CELLS, scores)


def _block_sums[T: np.number](cells: NDArray[T]) -> NDArray[T]:
    patches = np.zeros(
        (*(-(-side // PATCH_CELLS) for side in cells.shape[:2]), *cells.shape[2:]), cells.dtype
    )
    for down, across in np.ndindex(PATCH_CELLS, PATCH_CELLS):
        part = cells[down::PATCH_CELLS, across::PATCH_CELLS]
        patches[: part.shape[0], : part.shape[1]] += part
    return np.asarray(patches[:-1, :-1] + patches[:-1, 1:] + patches[1:, :-1] + patches[1:, 1:])


def _vertex(triples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Where the parabola through each three samples peaks, about the middle one."""
    before, peak, after = triples.T
    return np.asarray((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6))
