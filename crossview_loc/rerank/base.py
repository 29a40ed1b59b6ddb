"""What all re-rankers share: the pose from matches, and the evidence for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import ground_view
from crossview_loc.geo.pose import Pose, ground_seen, project
from crossview_loc.geo.pose_fit import Prior, fit_pose
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Candidate, Fix, Frame, Proposal, Query, Registration, Verdict
from crossview_loc.rerank import gate
from crossview_loc.rerank.blocks import REACH_CELLS, Blocks, match_blocks
from crossview_loc.runtime.descriptor import CELL_PX, describe

MIN_MATCHES = 8
_RIGID_TOLERANCE_CELLS = 1.5
# Another look, from the solved pose, pays only if this one showed some evidence.
_PROMISING_EVIDENCE = 0.15
_SETTLED_CELLS = 1.5
_MAX_LOOKS = 5

type Points = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Look:
    """The frame drawn from `pose` on a `grid` of cells, and how its blocks match the map."""

    pose: Pose
    grid: Grid
    blocks: Blocks


@dataclass(frozen=True, slots=True)
class Sightlines:
    """Pixels of the frame, and the ground that each is matched to."""

    image_px: Points
    ground_m: Points


_NO_MATCHES = Sightlines(np.zeros((0, 2)), np.zeros((0, 2)))


@dataclass(frozen=True, slots=True)
class Solution:
    pose: Pose
    covariance_m2: NDArray[np.float64]


class Reranker(ABC):
    def __init__(self, pack: MapPack, config: Config) -> None:
        self._pack = pack
        self._network = pack.network(config.workers)
        self._accuracy = config.accuracy

    def judge(self, query: Query, proposal: Proposal) -> Verdict:
        """Match the frame wherever it is expected, and where the search found it."""
        expected = [
            self.register(query.frame, [Candidate(pose, 1.0, is_expected=True)])
            for pose in query.expected
        ]
        found = self.register(query.frame, proposal.candidates)
        return Verdict([*chain(*expected), *found], proposal.reason)

    @abstractmethod
    def register(self, frame: Frame, candidates: Sequence[Candidate]) -> list[Registration]:
        """The pose and the evidence at each candidate that has any, for a rectified frame."""

    def _prior(self, frame: Frame, candidate: Candidate) -> Prior:
        return Prior.of(candidate.pose, frame.height_agl_m, frame.attitude, self._accuracy)

    def _settle(
        self,
        frame: Frame,
        pose: Pose,
        prior: Prior,
        extra: Sightlines = _NO_MATCHES,
        is_expected: bool = False,
    ) -> Registration | None:
        """Fit to the blocks and `extra`, and look again until the pose stays where it is.

        A search's pose is coarse, so only an expected one can be settled by its first look.
        """
        unsettled = None
        with suppress(NoFixError):
            for number in range(_MAX_LOOKS):
                look = self._look(frame, pose)
                centres, ground_from_cell = look.blocks.centres, look.grid.ground_from_pixel
                image_px = project(pose.image_from_ground(frame.camera) @ ground_from_cell, centres)
                ground_m = project(ground_from_cell, centres + look.blocks.shifts)
                matches = Sightlines(
                    np.vstack([image_px, extra.image_px]), np.vstack([ground_m, extra.ground_m])
                )
                solution = solve(frame, pose, prior, matches, look.grid.pixel_m)
                registration, moved_cells = self._weigh(frame, look, solution)
                is_settled = (number > 0 or is_expected) and moved_cells < _SETTLED_CELLS
                if is_settled or registration.fix.evidence < _PROMISING_EVIDENCE:
                    return registration
                pose, unsettled = solution.pose, replace(registration, can_win=False)
        return unsettled

    def _look(self, frame: Frame, pose: Pose) -> Look:
        level = self._pack.level_for(frame.camera, pose)
        view = ground_view(frame.image, frame.camera, pose, level.grid, CELL_PX)
        cells = describe(self._network, view.image, view.seen)
        column, row = (pixel // CELL_PX - REACH_CELLS for pixel in view.corner_px)
        height, width = (side + 2 * REACH_CELLS for side in cells.shape[:2])
        blocks = match_blocks(cells, self._pack.cells(level, column, row, width, height))
        if len(blocks.centres) < MIN_MATCHES:
            raise NoFixError("too little of the view lies on the map")
        return Look(pose, view.grid.every(CELL_PX), blocks)

    def _weigh(self, frame: Frame, look: Look, solution: Solution) -> tuple[Registration, float]:
        """The evidence for a pose near the look's, and how many cells it moves the outer blocks."""
        grid, blocks, solved = look.grid, look.blocks, solution.pose
        moved_from_drawn = (
            grid.pixel_from_ground
            @ np.linalg.inv(solved.image_from_ground(frame.camera))
            @ look.pose.image_from_ground(frame.camera)
            @ grid.ground_from_pixel
        )
        shifts = project(moved_from_drawn, blocks.centres) - blocks.centres
        fix = Fix(solved, solution.covariance_m2.tolist(), gate.evidence(blocks, shifts))
        known_deg = frame.attitude.heading_deg
        change_deg = 0 if known_deg is None else solved.heading_deg - known_deg
        needed = gate.needed_evidence(self._pack.manifest.area_m2, grid.pixel_m, change_deg)
        return Registration(fix, grid.pixel_m, needed), float(
            np.percentile(np.hypot(*shifts.T), 90)
        )


def solve(frame: Frame, pose: Pose, prior: Prior, matches: Sightlines, cell_m: float) -> Solution:
    """The pose that fits most of the matches, from one that is near it."""
    image_px, ground_m = matches.image_px, matches.ground_m
    if len(image_px) < MIN_MATCHES:
        raise NoFixError("too few matches")
    # A rigid model picks the matches to start from: a freer one would bend to fit wrong ones.
    drawn_m = ground_seen(pose.state, frame.camera, image_px)
    drawn, matched = ((points_m - drawn_m[0]) / cell_m for points_m in (drawn_m, ground_m))
    _, rigid = cv2.estimateAffinePartial2D(
        drawn, matched, ransacReprojThreshold=_RIGID_TOLERANCE_CELLS, refineIters=0
    )
    if np.count_nonzero(rigid) < MIN_MATCHES:
        raise NoFixError("too few matches agree")

    def misses_m(states: NDArray[np.float64]) -> Points:
        return ground_m - ground_seen(states, frame.camera, image_px)

    ranges_m = np.hypot(*(ground_m - pose.state[:2]).T)
    return Solution(*fit_pose(misses_m, ranges_m, rigid.ravel() > 0, pose, prior, cell_m / 2))
