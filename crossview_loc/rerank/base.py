"""What all re-rankers share: the pose from matches, the evidence for it, and the gate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import ground_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Candidate, Fix, Frame
from crossview_loc.rerank import gate
from crossview_loc.rerank.blocks import OVERLAP, REACH_CELLS, Blocks, match_blocks
from crossview_loc.rerank.gate import Registration
from crossview_loc.rerank.pose_fit import Prior, fit_pose
from crossview_loc.runtime.descriptor import CELL_PX, describe

MIN_MATCHES = 8
_RIGID_TOLERANCE_CELLS = 1.5

type Points = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Look:
    """The frame drawn from `pose` on a `grid` of cells, and how its blocks match the map."""

    pose: Pose
    grid: Grid
    blocks: Blocks


@dataclass(frozen=True, slots=True)
class Solution:
    pose: Pose
    covariance_m2: NDArray[np.float64]


class Reranker(ABC):
    def __init__(self, pack: MapPack, config: Config) -> None:
        self._pack = pack
        self._network = pack.network(config.workers)
        self._accuracy = config.accuracy

    @abstractmethod
    def rerank(self, frame: Frame, candidates: Sequence[Candidate]) -> Fix:
        """Accept one of the candidates for a rectified frame, or raise `NoFixError`."""

    def _prior(self, frame: Frame, candidate: Candidate) -> Prior:
        return Prior.of(candidate.pose, frame.height_agl_m, frame.attitude, self._accuracy)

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


def solve_blocks(frame: Frame, look: Look, prior: Prior) -> Solution:
    drawn_m, matched_m = (
        project(look.grid.ground_from_pixel, look.blocks.centres + shifts)
        for shifts in (0, look.blocks.shifts)
    )
    return solve(frame, look.pose, prior, drawn_m, matched_m, look.grid.pixel_m)


def solve(
    frame: Frame, pose: Pose, prior: Prior, drawn_m: Points, matched_m: Points, cell_m: float
) -> Solution:
    """The pose at which ground that `pose` drew at `drawn_m` lies at `matched_m`."""
    if len(drawn_m) < MIN_MATCHES:
        raise NoFixError("too few matches")
    # A rigid model picks the matches to start from: a freer one would bend to fit wrong ones.
    drawn, matched = ((points_m - drawn_m[0]) / cell_m for points_m in (drawn_m, matched_m))
    _, rigid = cv2.estimateAffinePartial2D(
        drawn, matched, ransacReprojThreshold=_RIGID_TOLERANCE_CELLS, refineIters=0
    )
    if np.count_nonzero(rigid) < MIN_MATCHES:
        raise NoFixError("too few matches agree")
    image_px = project(pose.image_from_ground(frame.camera), drawn_m)
    trusted = rigid.ravel() > 0
    # Neighbouring keypoints share their relief, much as overlapping blocks share cells.
    return Solution(
        *fit_pose(frame.camera, image_px, matched_m, trusted, pose, prior, cell_m / 2, OVERLAP)
    )
