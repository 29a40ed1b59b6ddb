"""The `dense` retriever: correlate the frame's ground view with the whole map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.config import Config
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import ground_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.pack import Level, MapPack
from crossview_loc.records import Candidate, Frame, Window
from crossview_loc.retrieval.correlation import (
    SEARCH_STEP_CELLS,
    TEMPLATE_SIDE,
    Correlator,
    smoothed,
)
from crossview_loc.retrieval.guesses import TOP_K, guesses, level_to_search
from crossview_loc.runtime.descriptor import CELL_PX, Cells, describe

# The network runs once for each 45 degrees. Its cells are then turned and scaled, which is free.
_HEADING_STEP_DEG = 45
_TURNS_DEG = (-15.0, 0.0, 15.0)
_SCALES = (0.82, 1.0, 1.2)
# A best score this far above the next ends the search before wider guesses are tried.
_CLEAR_LEAD = 1.8
_SAME_PLACE_STEPS = 7

_STEPS = np.arange(TEMPLATE_SIDE) - TEMPLATE_SIDE // 2
_TEMPLATE_STEPS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)


@dataclass(frozen=True, slots=True)
class _Peak:
    centre_m: NDArray[np.float64]
    radius_m: float
    candidate: Candidate


class DenseRetriever:
    def __init__(self, pack: MapPack, config: Config) -> None:
        self._pack = pack
        self._network = pack.network(config.workers)
        self._mount_pitch_deg = config.mount.pitch_deg
        self._correlator = Correlator(pack, config.search_memory_mb << 20, config.workers)

    def retrieve(self, frame: Frame, window: Window | None = None) -> list[Candidate]:
        """The best distinct places for a rectified frame, best first."""
        peaks: list[_Peak] = []
        for poses, level, is_glance in self._searches(frame):
            found = _distinct(peaks + self._search(frame, poses, level, window))
            if _is_clear(found):
                return [peak.candidate for peak in found]
            if not is_glance:
                peaks = found
        return [peak.candidate for peak in peaks]

    def _searches(self, frame: Frame) -> Iterator[tuple[list[Pose], Level, bool]]:
        for number, poses in enumerate(guesses(frame, self._mount_pitch_deg, _HEADING_STEP_DEG)):
            level = level_to_search(self._pack, frame, poses[0])
            # With a heading, a glance at the next coarser level usually settles it.
            coarser = self._pack.manifest.levels[level.index + 1 :]
            if number == 0 and len(poses) == 1 and coarser:
                yield poses, coarser[0], True
            yield poses, level, False

    def _search(
        self, frame: Frame, poses: list[Pose], level: Level, window: Window | None
    ) -> list[_Peak]:
        offsets, copies = zip(
            *(pair for pose in poses for pair in self._templates(frame, pose, level)), strict=True
        )
        templates = np.stack(copies)
        scores = self._correlator.correlate(level, templates, window)
        places = level.grid.every(CELL_PX * SEARCH_STEP_CELLS)
        nearby = cv2.dilate(scores, np.ones((_SAME_PLACE_STEPS,) * 2, np.uint8))
        rows, columns = np.nonzero((scores == nearby) & (scores > 0))
        peaks = []
        for index in np.argsort(-scores[rows, columns])[:TOP_K]:
            row, column = int(rows[index]), int(columns[index])
            ground = self._correlator.window(level, column, row, TEMPLATE_SIDE)
            # Not BLAS: its threads would go on spinning against the network's.
            offset = offsets[np.einsum("nijc,ijc->n", templates, ground.copy()).argmax()]
            centre = places.window(column, row)
            pose = replace(
                offset,
                east_m=offset.east_m + centre.west_m,
                north_m=offset.north_m + centre.north_m,
            )
            peaks.append(
                _Peak(
                    np.array([centre.west_m, centre.north_m]),
                    _SAME_PLACE_STEPS / 2 * places.pixel_m,
                    Candidate(pose, float(scores[row, column])),
                )
            )
        return peaks

    def _templates(self, frame: Frame, pose: Pose, level: Level) -> Iterator[tuple[Pose, Cells]]:
        """Turned and scaled copies of one view, each with the aircraft's pose about its centre."""
        view = ground_view(frame.image, frame.camera, pose, Grid(0, 0, level.grid.pixel_m), 1)
        cells = smoothed(describe(self._network, view.image, view.seen))
        cell_grid = view.grid.every(CELL_PX)
        centre = np.argwhere(view.seen[::CELL_PX, ::CELL_PX]).mean(axis=0)[::-1]
        east_m, north_m = -project(cell_grid.ground_from_pixel, centre[None])[0]
        for turn_deg in _TURNS_DEG:
            cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
            for scale in _SCALES:
                offset = replace(
                    pose,
                    east_m=float(scale * (cos * east_m + sin * north_m)),
                    north_m=float(scale * (cos * north_m - sin * east_m)),
                    height_agl_m=pose.height_agl_m * scale,
                    heading_deg=(pose.heading_deg + turn_deg) % 360,
                )
                back = np.array([[cos, -sin], [sin, cos]]) * SEARCH_STEP_CELLS / scale
                source = (_TEMPLATE_STEPS @ back + centre).astype(np.float32)
                template = cv2.remap(
                    cells, source.reshape(TEMPLATE_SIDE, -1, 2), None, cv2.INTER_LINEAR
                )
                yield offset, template / (np.linalg.norm(template) + np.float32(1e-6))


def _is_clear(peaks: list[_Peak]) -> bool:
    return len(peaks) > 1 and peaks[0].candidate.score > _CLEAR_LEAD * peaks[1].candidate.score


def _distinct(peaks: list[_Peak]) -> list[_Peak]:
    kept: list[_Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.candidate.score):
        if all(np.hypot(*(peak.centre_m - other.centre_m)) > other.radius_m for other in kept):
            kept.append(peak)
    return kept[:TOP_K]
