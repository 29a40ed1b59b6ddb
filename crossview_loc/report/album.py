"""Small copies of some of a flight's frames, evenly spread however long it is."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from crossview_loc.geo.camera import Camera, rectify, shrink
from crossview_loc.images import encode_jpeg
from crossview_loc.records import BadFrame, Frame

MAX_PICTURES = 400
_SIDE_PX = 480
_MIN_GAP_S = 0.499


@dataclass(frozen=True, slots=True)
class Snapshot:
    jpeg: bytes
    camera: Camera


class Album:
    def __init__(self) -> None:
        self.snapshots: dict[int, Snapshot] = {}

    def watch(self, frames: Iterable[Frame | BadFrame]) -> Iterator[Frame | BadFrame]:
        """The same frames, of which it keeps some by their number."""
        due, stride, last_s = 0, 1, -math.inf
        for number, frame in enumerate(frames):
            is_soon = frame.time_s is not None and 0 < frame.time_s - last_s < _MIN_GAP_S
            if isinstance(frame, Frame) and number >= due and not is_soon:
                image, camera = rectify(frame.image, frame.camera)
                image, camera = shrink(image, camera, max(image.shape) / _SIDE_PX)
                self.snapshots[number] = Snapshot(encode_jpeg(image, 85), camera)
                if len(self.snapshots) > MAX_PICTURES:
                    self.snapshots = dict(list(self.snapshots.items())[::2])
                    stride = number // len(self.snapshots)
                due, last_s = number + stride, frame.time_s or 0.0
            yield frame
