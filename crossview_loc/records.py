"""What passes between the stages."""

from dataclasses import dataclass
from enum import StrEnum

from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Camera, Image
from crossview_loc.geo.pose import Pose

type Covariance = list[list[float]]


@dataclass(frozen=True, slots=True)
class Frame:
    """One RGB image (height, width, 3), and what is known about it. It holds no position."""

    image: Image
    camera: Camera
    height_agl_m: float
    attitude: Attitude = Attitude()
    name: str = ""
    time_s: float | None = None


@dataclass(frozen=True, slots=True)
class BadFrame:
    """A frame that could not be read. It still gets its row."""

    name: str
    time_s: float | None
    reason: str


@dataclass(frozen=True, slots=True)
class Candidate:
    """A place that a retriever proposes. Scores compare only within one frame."""

    pose: Pose
    score: float


@dataclass(frozen=True, slots=True)
class Fix:
    """A pose that a re-ranker accepted. The covariance, east then north, is about the map."""

    pose: Pose
    covariance_m2: Covariance
    evidence: float


class Status(StrEnum):
    FIX = "fix"
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Position:
    """The aircraft on Earth. `error_m` is the radius that holds the truth 95% of the time."""

    lat_deg: float
    lon_deg: float
    error_m: float
    covariance_m2: Covariance
    height_agl_m: float
    attitude: Attitude


@dataclass(frozen=True, slots=True)
class Estimate:
    """The result for one frame: a position, or the reason why there is none."""

    name: str
    time_s: float | None
    position: Position | None = None
    reason: str = ""

    @property
    def status(self) -> Status:
        return Status.LOST if self.position is None else Status.FIX
