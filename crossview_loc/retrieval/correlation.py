"""Correlating templates with a whole level of the map, block by block, through the FFT."""

from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from crossview_loc.maps.pack import Level, MapPack
from crossview_loc.runtime.descriptor import CELL_PX, Cells

# The search runs on every second cell, and on the strongest channels.
SEARCH_STEP_CELLS = 2
SEARCH_CHANNELS = 48
TEMPLATE_SIDE = 29  # Odd, so that a template has a centre.
_MAX_BLOCK_SIDE = 96
_BLOCKS_PER_BATCH = 16
_TEMPLATES_PER_BATCH = 27
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)

type Spectra = NDArray[np.complex64]


@dataclass(frozen=True, slots=True)
class Scores:
    """For each place of a level's search grid: the best score, and which template gave it."""

    best: NDArray[np.float32]
    template: NDArray[np.int16]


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
        self._kept: dict[tuple[int, int], Spectra] = {}

    def correlate(self, level: Level, templates: Cells) -> Scores:
        """Score templates (side, side, channels, n), centred on every place of the level."""
        place_px = CELL_PX * SEARCH_STEP_CELLS
        rows, columns = -(-level.height_px // place_px), -(-level.width_px // place_px)
        side = min(
            _MAX_BLOCK_SIDE, scipy.fft.next_fast_len(max(rows, columns) + TEMPLATE_SIDE, True)
        )
        step = side - TEMPLATE_SIDE + 1
        corners = [(x, y) for y in range(0, rows, step) for x in range(0, columns, step)]
        shape = corners[-1][1] + step, corners[-1][0] + step
        best, winner = np.zeros(shape, np.float32), np.zeros(shape, np.int16)

        firsts = range(0, templates.shape[3], _TEMPLATES_PER_BATCH)
        kernels = [
            self._spectra(templates[..., first : first + _TEMPLATES_PER_BATCH], side)
            for first in firsts
        ]
        for kernel in kernels:
            np.conjugate(kernel, out=kernel)
        for number, batch in enumerate(batched(corners, _BLOCKS_PER_BATCH)):
            blocks = self._blocks(level, number, batch, side)
            for first, kernel in zip(firsts, kernels, strict=True):
                product = scipy.fft.ifft(
                    blocks @ kernel, axis=0, overwrite_x=True, workers=self._workers
                )
                scores = scipy.fft.irfft(product[:step], side, axis=1, workers=self._workers)
                which = scores[:, :step].argmax(axis=3)
                top = np.take_along_axis(scores[:, :step], which[..., None], axis=3)[..., 0]
                for block, (x, y) in enumerate(batch):
                    window = np.s_[y : y + step, x : x + step]
                    better = top[..., block] > best[window]
                    np.copyto(best[window], top[..., block], where=better)
                    np.copyto(winner[window], first + which[..., block], where=better)
        return Scores(best[:rows, :columns], winner[:rows, :columns])

    def _spectra(self, cells: Cells, side: int) -> Spectra:
        # Rows first, so that those which are only padding cost nothing.
        across = scipy.fft.rfft(cells, side, axis=1, workers=self._workers)
        return np.asarray(scipy.fft.fft(across, side, axis=0, workers=self._workers))

    def _blocks(
        self, level: Level, number: int, corners: tuple[tuple[int, int], ...], side: int
    ) -> Spectra:
        """The spectra (side, side/2 + 1, blocks, channels) of one batch of blocks."""
        if (kept := self._kept.get((level.index, number))) is not None:
            return kept
        step = SEARCH_STEP_CELLS
        spectra = np.empty((side, side // 2 + 1, len(corners), SEARCH_CHANNELS), np.complex64)
        for block, corner in enumerate(corners):
            column, row = ((start - TEMPLATE_SIDE // 2) * step - 1 for start in corner)
            cells = self._pack.cells(level, column, row, side * step + 1, side * step + 1)
            spectra[:, :, block] = self._spectra(smoothed(cells)[1::step, 1::step], side)
        # Other levels give way. This one's own do not: a scan would evict each before its reuse.
        others = [key for key in self._kept if key[0] != level.index]
        while others and not self._has_room(spectra):
            del self._kept[others.pop(0)]
        if self._has_room(spectra):
            self._kept[level.index, number] = spectra
        return spectra

    def _has_room(self, spectra: Spectra) -> bool:
        return sum(kept.nbytes for kept in (spectra, *self._kept.values())) <= self._budget_bytes
