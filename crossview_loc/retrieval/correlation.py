"""Correlating templates with a whole level of the map, block by block, through the FFT."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import batched

import cv2
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from crossview_loc.maps.pack import Level, MapPack
from crossview_loc.records import Window
from crossview_loc.runtime.descriptor import CELL_PX, Cells

# The search runs on every second cell, and on the strongest channels.
SEARCH_STEP_CELLS = 2
SEARCH_CHANNELS = 48
TEMPLATE_SIDE = 29  # Odd, so that a template has a centre.
# Large blocks waste less on their overlap, and small ones less on transforming the templates.
_SMALL_BLOCK_SIDE, _LARGE_BLOCK_SIDE = 64, 96
_SMALL_MAP_PLACES = 50_000
_BLOCKS_PER_TASK = 16
_TEMPLATES_PER_TASK = 18
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)

type Spectra = NDArray[np.complex64]


def smoothed(cells: Cells) -> Cells:
    """The search channels, blurred so that every second cell stands for its neighbours."""
    channels = np.ascontiguousarray(cells[..., :SEARCH_CHANNELS])
    blurred = cv2.sepFilter2D(channels, -1, _SMOOTHING, _SMOOTHING, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


class Correlator:
    """Keeps the map's spectra up to a budget, and works out the rest again for each search."""

    def __init__(self, pack: MapPack, budget_bytes: int, workers: int) -> None:
        self._pack = pack
        self._budget_bytes = budget_bytes
        self._workers = workers
        self._pool = ThreadPoolExecutor(workers)
        self._kept: dict[tuple[int, int], Spectra] = {}

    def correlate(
        self, level: Level, templates: Cells, window: Window | None = None
    ) -> NDArray[np.float32]:
        """The best score of templates (n, side, side, channels) at each place searched.

        It is zero outside the window.
        """
        place_px = CELL_PX * SEARCH_STEP_CELLS
        rows, columns = -(-level.height_px // place_px), -(-level.width_px // place_px)
        side = _SMALL_BLOCK_SIDE if rows * columns < _SMALL_MAP_PLACES else _LARGE_BLOCK_SIDE
        step = side - TEMPLATE_SIDE + 1
        corners = [(x, y) for y in range(0, rows, step) for x in range(0, columns, step)]
        best = np.zeros((corners[-1][1] + step, corners[-1][0] + step), np.float32)
        wanted = np.ones(best.shape, np.bool_)
        if window:
            places, (down, across) = (
                level.grid.every(place_px),
                np.ogrid[: len(best), : best.shape[1]],
            )
            east_m = places.west_m + across * places.pixel_m - window.east_m
            north_m = places.north_m - down * places.pixel_m - window.north_m
            wanted = np.hypot(east_m, north_m) < window.radius_m

        shares = self._workers * -(-len(templates) // (self._workers * _TEMPLATES_PER_TASK))
        groups = np.array_split(templates, min(shares, len(templates)))
        kernels = list(self._pool.map(partial(_kernel, side=side), groups))
        for number, batch in enumerate(batched(corners, _BLOCKS_PER_TASK)):
            if not any(wanted[y : y + step, x : x + step].any() for x, y in batch):
                continue
            blocks = self._blocks(level, number, batch, side)
            scores = np.maximum.reduce(list(self._pool.map(partial(_best, blocks, step), kernels)))
            for (x, y), block in zip(batch, scores, strict=True):
                best[y : y + step, x : x + step] = block
        return (best * wanted)[:rows, :columns]

    def window(self, level: Level, column: int, row: int, side: int) -> Cells:
        """The map as the search sees it, from the corner of a template centred on a place."""
        step = SEARCH_STEP_CELLS
        column, row = ((start - TEMPLATE_SIDE // 2) * step - 1 for start in (column, row))
        cells = self._pack.cells(level, column, row, side * step + 1, side * step + 1)
        return smoothed(cells)[1::step, 1::step]

    def _blocks(
        self, level: Level, number: int, corners: tuple[tuple[int, int], ...], side: int
    ) -> Spectra:
        """The spectra (side, side/2 + 1, blocks, channels) of one batch of blocks."""
        if (kept := self._kept.get((level.index, number))) is not None:
            return kept
        spectra = np.empty((side, side // 2 + 1, len(corners), SEARCH_CHANNELS), np.complex64)

        def fill(block: int) -> None:
            window = self.window(level, *corners[block], side)
            spectra[:, :, block] = scipy.fft.rfft2(window, axes=(0, 1))

        list(self._pool.map(fill, range(len(corners))))
        # Other levels give way. This one's own do not: a scan would evict each before its reuse.
        others = [key for key in self._kept if key[0] != level.index]
        while others and not self._has_room(spectra):
            del self._kept[others.pop(0)]
        if self._has_room(spectra):
            self._kept[level.index, number] = spectra
        return spectra

    def _has_room(self, spectra: Spectra) -> bool:
        return sum(kept.nbytes for kept in (spectra, *self._kept.values())) <= self._budget_bytes


def _kernel(templates: Cells, side: int) -> Spectra:
    """Conjugate spectra (side, side/2 + 1, n, channels)."""
    # Rows first, so that those which are only padding cost nothing.
    across = scipy.fft.ihfft(templates.transpose(1, 2, 0, 3), side, axis=1, norm="forward")
    padded = np.zeros((side, *across.shape[1:]), np.complex64)
    padded[:TEMPLATE_SIDE] = across
    return np.asarray(scipy.fft.ifft(padded, axis=0, norm="forward", overwrite_x=True))


def _best(blocks: Spectra, step: int, kernel: Spectra) -> NDArray[np.float32]:
    """The best score (blocks, step, step) of any template, where a block's edge does not wrap."""
    down = scipy.fft.ifft(kernel @ blocks.mT, axis=0, overwrite_x=True)[:step]
    scores = scipy.fft.irfft(down, len(blocks), axis=1)[:, :step]
    return np.asarray(reduce(np.maximum, scores.transpose(2, 0, 1, 3))).transpose(2, 0, 1)
