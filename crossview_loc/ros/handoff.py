"""What the nodes hand each other: the core's records as JSON, so no message package is needed."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from std_msgs.msg import String

from crossview_loc.flights.messages import OUTPUT_NAMESPACE, Message
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Camera
from crossview_loc.records import Candidate, Estimate, Fix, Frame

PROPOSAL_TOPIC = f"{OUTPUT_NAMESPACE}/internal/proposal"
VERDICT_TOPIC = f"{OUTPUT_NAMESPACE}/internal/verdict"
OUTCOME_TOPIC = f"{OUTPUT_NAMESPACE}/internal/outcome"


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    def to_message(self) -> Message:
        return String(data=self.model_dump_json())

    @classmethod
    def from_message(cls, message: Message) -> Self:
        return cls.model_validate_json(message.data)


class PackedFrame(_Record):
    pixels: bytes
    camera: Camera
    height_agl_m: float
    attitude: Attitude

    @classmethod
    def of(cls, frame: Frame) -> Self:
        return cls(
            pixels=frame.image.tobytes(),
            camera=frame.camera,
            height_agl_m=frame.height_agl_m,
            attitude=frame.attitude,
        )

    def unpack(self) -> Frame:
        image = np.frombuffer(self.pixels, np.uint8).reshape(-1, self.camera.width_px, 3)
        return Frame(image, self.camera, self.height_agl_m, self.attitude)


class Proposal(_Record):
    """Retrieval to rerank. With no frame, `reason` says why."""

    stamp_ns: int
    frame: PackedFrame | None = None
    candidates: list[Candidate] = []
    reason: str = ""


class Verdict(_Record):
    """Rerank to navigation. With no fix, `reason` says why."""

    stamp_ns: int
    fix: Fix | None = None
    reason: str = ""


class Outcome(_Record):
    """Navigation to replay."""

    estimate: Estimate
