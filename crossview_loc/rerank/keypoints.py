"""Re-rankers that match keypoints between the frame's ground view and the map."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import centroid_m, footprint_m, square_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.pack import Level, MapPack
from crossview_loc.records import Candidate, Fix, Frame
from crossview_loc.rerank import gate
from crossview_loc.rerank.base import Reranker, Solution, solve, solve_blocks
from crossview_loc.rerank.blocks import REACH_CELLS
from crossview_loc.rerank.gate import Registration
from crossview_loc.rerank.matchers import SIDE_PX, Features, Matcher
from crossview_loc.rerank.pose_fit import Prior
from crossview_loc.runtime.descriptor import CELL_PX

# The map is matched in windows on this grid, so that their keypoints can be kept.
_STRIDE_PX = 128
_KEPT_WINDOWS = 256


@dataclass(frozen=True, slots=True)
class _View:
    """The frame's keypoints, as drawn by an aircraft over the map's origin."""

    level: Level
    grid: Grid
    features: Features


class KeypointReranker(Reranker):
    """Keypoints give the pose and its covariance. The gate weighs it as it does any other."""

    def __init__(self, pack: MapPack, config: Config, matcher: Matcher) -> None:
        super().__init__(pack, config)
        self._matcher = matcher
        self._window = functools.lru_cache(_KEPT_WINDOWS)(self._describe_window)

    def rerank(self, frame: Frame, candidates: Sequence[Candidate]) -> Fix:
        @functools.cache
        def view_of(attitude: Pose) -> _View:
            level = self._pack.level_for(frame.camera, attitude)
            view = square_view(frame.image, frame.camera, attitude, level.grid.pixel_m, SIDE_PX)
            return _View(level, view.grid, self._matcher.features(view.rgba))

        def match(pose: Pose, prior: Prior) -> Solution:
            # Proposals that differ only in place share one view.
            return self._match(frame, view_of(replace(pose, east_m=0, north_m=0)), pose, prior)

        registrations: list[Registration] = []
        for candidate in candidates:
            prior = self._prior(frame, candidate)
            with suppress(NoFixError):
                first = match(candidate.pose, prior)
                if any(_is_same_ground(frame, first.pose, known) for known in registrations):
                    continue
                # Redrawn from the solved pose, more of the view matches.
                solution = first
                with suppress(NoFixError):
                    solution = match(first.pose, prior)
                look = self._look(frame, solution.pose)
                with suppress(NoFixError):
                    solution = _widened(solution, solve_blocks(frame, look, prior).pose)
                registrations.append(self._weigh(frame, look, solution)[0])
        return gate.accept(registrations)

    def _describe_window(self, level: Level, column: int, row: int) -> Features:
        return self._matcher.features(self._pack.rgba(level, column, row, SIDE_PX, SIDE_PX))

    def _match(self, frame: Frame, view: _View, pose: Pose, prior: Prior) -> Solution:
        level, pixel_m = view.level, view.grid.pixel_m
        placed = Grid(view.grid.west_m + pose.east_m, view.grid.north_m + pose.north_m, pixel_m)
        corner_px = (level.grid.pixel_from_ground @ placed.ground_from_pixel)[:2, 2]
        column, row = (round(pixel / _STRIDE_PX) * _STRIDE_PX for pixel in corner_px.tolist())
        view_px, map_px = self._matcher.match(view.features, self._window(level, column, row))
        drawn_m = project(placed.ground_from_pixel, view_px)
        matched_m = project(level.grid.window(column, row).ground_from_pixel, map_px)
        return solve(frame, pose, prior, drawn_m, matched_m, CELL_PX * pixel_m)


def _widened(solution: Solution, by_blocks: Pose) -> Solution:
    """Keypoints crowd on roofs, and can agree on a false tilt. The blocks show by how much."""
    gap_m = by_blocks.east_m - solution.pose.east_m, by_blocks.north_m - solution.pose.north_m
    return replace(solution, covariance_m2=solution.covariance_m2 + np.outer(gap_m, gap_m))


def _is_same_ground(frame: Frame, pose: Pose, known: Registration) -> bool:
    """Whether `pose` puts the view where one with enough evidence already does."""
    ours_m, theirs_m = (centroid_m(footprint_m(frame.camera, p)) for p in (pose, known.fix.pose))
    return known.is_enough and bool(np.hypot(*(ours_m - theirs_m)) < REACH_CELLS * known.cell_m)
