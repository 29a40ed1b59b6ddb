"""What passes between the stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Camera, Image
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.pose import Pose

type Covariance = list[list[float]]


@dataclass(frozen=True, slots=True)
class Frame:
    """One RGB image (height, width, 3), and what is known about it. It holds no position.

    A height of NaN is unknown. Where the setting `height_datum` is not the ground, intake moves it
    to `altitude_m`. `odometry` is the camera in the frame of an outside odometry. `full_size_px`
    is the picture's width and height before its reader reduced it. `path` is its own file.
    """

    image: Image
    camera: Camera
    height_agl_m: float = math.nan
    attitude: Attitude = Attitude()
    name: str = ""
    time_s: float | None = None
    odometry: Pose | None = None
    altitude_m: float | None = None
    full_size_px: tuple[int, int] | None = None
    path: Path | None = None


@dataclass(frozen=True, slots=True)
class BadFrame:
    """A frame that could not be read. It still gets its row."""

    name: str
    time_s: float | None
    reason: str
    odometry: Pose | None = None


@dataclass(frozen=True, slots=True)
class Window:
    """A circle in the map's frame."""

    east_m: float
    north_m: float
    radius_m: float

    def holds(self, points_m: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.hypot(*(points_m - (self.east_m, self.north_m)).T) < self.radius_m

    def meets(self, grid: Grid, side_px: int) -> bool:
        """Whether it reaches a square of the grid, from its first pixel on."""
        far = grid.window(side_px, side_px)
        nearest_m = np.clip(
            (self.east_m, self.north_m), (grid.west_m, far.north_m), (far.west_m, grid.north_m)
        )
        return bool(self.holds(nearest_m))


@dataclass(frozen=True, slots=True)
class Query:
    """A rectified frame to match: where it is expected, and whether to search for it too."""

    frame: Frame
    expected: list[Pose]
    searches: bool = True
    window: Window | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A place that is proposed or expected. Scores compare only within one frame."""

    pose: Pose
    score: float
    is_expected: bool = False


def is_clear(candidates: Sequence[Candidate]) -> bool:
    """Whether the first is far ahead. On real flights, no wrong place led by more than 1.2."""
    return len(candidates) > 1 and candidates[0].score > 1.5 * candidates[1].score


@dataclass(frozen=True, slots=True)
class Proposal:
    """What a search found, or why it could not be made."""

    candidates: list[Candidate]
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Fix:
    """A pose that a re-ranker solved. The covariance, east then north, is about the map."""

    pose: Pose
    covariance_m2: Covariance
    evidence: float


@dataclass(frozen=True, slots=True)
class Registration:
    """One place after matching. Its `fix` is only a contender until it has been weighed."""

    fix: Fix
    cell_m: float
    needed_evidence: float
    can_win: bool = True  # A pose that never settled is no fix, but may still be a twin's.

    @property
    def is_enough(self) -> bool:
        return self.can_win and self.fix.evidence >= self.needed_evidence


@dataclass(frozen=True, slots=True)
class Verdict:
    """The answer to a query."""

    registrations: list[Registration]
    reason: str = ""


class Status(StrEnum):
    FIX = "fix"
    TRACKED = "tracked"
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Velocity:
    east_m_s: float
    north_m_s: float
    sigma_m_s: float


@dataclass(frozen=True, slots=True)
class Position:
    """The aircraft on Earth. `error_m` is the radius that holds the truth 95% of the time."""

    lat_deg: float
    lon_deg: float
    error_m: float
    covariance_m2: Covariance
    height_agl_m: float
    attitude: Attitude
    velocity: Velocity | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """The result for one frame: a position, or the reason why there is none."""

    name: str
    time_s: float | None
    position: Position | None = None
    reason: str = ""
    is_tracked: bool = False

    @property
    def status(self) -> Status:
        if self.position is None:
            return Status.LOST
        return Status.TRACKED if self.is_tracked else Status.FIX
