"""The `dense` re-ranker: redraw the view at each proposal, match its blocks, and solve the pose."""

from collections.abc import Sequence

import cv2
import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.ground_view import area_m2, footprint_m, ground_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Candidate, Fix, Frame
from crossview_loc.rerank import gate
from crossview_loc.rerank.blocks import OVERLAP, REACH_CELLS, match_blocks
from crossview_loc.rerank.gate import Registration
from crossview_loc.rerank.pose_fit import Prior, fit_pose
from crossview_loc.runtime.descriptor import CELL_PX, describe

_MIN_BLOCKS = 8
_RIGID_TOLERANCE_CELLS = 1.5
# Below this share of the best score, a proposal cannot be the twin of an accepted place.
_CONTENDER_SHARE = 0.6
# Another look, from the solved pose, pays only if this one showed some evidence.
_PROMISING_EVIDENCE = 0.15
_SETTLED_CELLS = 1.5
_MAX_LOOKS = 5


class DenseReranker:
    def __init__(self, pack: MapPack, config: Config) -> None:
        self._pack = pack
        self._network = pack.network(config.workers)
        self._accuracy = config.accuracy

    def rerank(self, frame: Frame, candidates: Sequence[Candidate]) -> Fix:
        """Accept one of the candidates for a rectified frame, or raise `NoFixError`."""
        registrations: list[Registration] = []
        bar = -np.inf
        for candidate in candidates:
            if candidate.score < bar:
                break
            if registration := self.register(frame, candidate):
                registrations.append(registration)
                if registration.is_enough:
                    bar = max(bar, _CONTENDER_SHARE * candidate.score)
        return gate.accept(registrations)

    def register(self, frame: Frame, candidate: Candidate) -> Registration | None:
        """The pose and the evidence at one proposed place, or `None` if nothing fits there."""
        prior = Prior.of(candidate.pose, frame.height_agl_m, frame.attitude, self._accuracy)
        try:
            pose = candidate.pose
            for look in range(_MAX_LOOKS):
                registration, moved_cells = self._match(frame, pose, prior)
                settled = look > 0 and moved_cells < _SETTLED_CELLS
                if settled or registration.fix.evidence < _PROMISING_EVIDENCE:
                    return registration
                pose = registration.fix.pose
        except NoFixError:
            pass
        return None

    def _match(self, frame: Frame, pose: Pose, prior: Prior) -> tuple[Registration, float]:
        """One look from `pose`, and how far the solved pose moves the view's outer blocks."""
        level = self._pack.level_for(area_m2(footprint_m(frame.camera, pose)))
        view = ground_view(frame.image, frame.camera, pose, level.grid, CELL_PX)
        cells = describe(self._network, view.image, view.seen)
        column, row = (pixel // CELL_PX - REACH_CELLS for pixel in view.corner_px)
        height, width = (side + 2 * REACH_CELLS for side in cells.shape[:2])
        blocks = match_blocks(cells, self._pack.cells(level, column, row, width, height))
        if len(blocks.centres) < _MIN_BLOCKS:
            raise NoFixError("too little of the view lies on the map")

        # A rigid model picks the matches to start from: a freer one would bend to fit wrong ones.
        matched = blocks.centres + blocks.shifts
        _, rigid = cv2.estimateAffinePartial2D(
            blocks.centres, matched, ransacReprojThreshold=_RIGID_TOLERANCE_CELLS, refineIters=0
        )
        if np.count_nonzero(rigid) < _MIN_BLOCKS:
            raise NoFixError("too few blocks agree")
        grid = view.grid.every(CELL_PX)
        image_px = project(
            pose.image_from_ground(frame.camera) @ grid.ground_from_pixel, blocks.centres
        )
        ground_m = project(grid.ground_from_pixel, matched)
        solved, covariance_m2 = fit_pose(
            frame.camera,
            image_px,
            ground_m,
            rigid.ravel() > 0,
            pose,
            prior,
            grid.pixel_m / 2,
            OVERLAP,
        )
        cell_from_image = grid.pixel_from_ground @ np.linalg.inv(
            solved.image_from_ground(frame.camera)
        )
        shifts = project(cell_from_image, image_px) - blocks.centres
        fix = Fix(solved, covariance_m2.tolist(), gate.evidence(blocks, shifts))
        known_deg = frame.attitude.heading_deg
        change_deg = 0 if known_deg is None else solved.heading_deg - known_deg
        needed = gate.needed_evidence(self._pack.manifest.area_m2, grid.pixel_m, change_deg)
        return Registration(fix, grid.pixel_m, needed), float(
            np.percentile(np.hypot(*shifts.T), 90)
        )
