"""The `retrieval` node: images and telemetry in, the five likeliest places out."""

import math
import time
from collections import Counter

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray
from std_msgs.msg import String

from crossview_loc.errors import NoFixError
from crossview_loc.flights.messages import OUTPUT_NAMESPACE, Message, stamp_ns
from crossview_loc.flights.synchronizer import Bundle, Synchronizer
from crossview_loc.intake import Intake
from crossview_loc.ros import outputs
from crossview_loc.ros.handoff import PROPOSAL_TOPIC, PackedFrame, Proposal
from crossview_loc.ros.inputs import Inputs
from crossview_loc.ros.node import CrossviewNode, Newest
from crossview_loc.stages import make_retriever

_SILENCE_S = 5.0


class RetrievalNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("retrieval")
        self._intake = Intake()
        self._retriever = make_retriever(self.open_map(), self.config)
        self._synchronizer = Synchronizer(self.config.topics.tolerance_s)
        self._newest = Newest(self, self._retrieve)
        self._received: Counter[str] = Counter()
        self._last_image_s = -math.inf
        self._started_s = time.monotonic()
        self._logged = ""
        self._proposals = self.create_publisher(String, PROPOSAL_TOPIC, 1)
        self._candidates = self.create_publisher(PoseArray, f"{OUTPUT_NAMESPACE}/candidates", 5)
        self._inputs = Inputs(self, self._receive)
        self.create_timer(0.05, self._release)
        self.create_timer(1.0, self._diagnose)

    def _receive(self, role: str, message: Message) -> None:
        self._received[role] += 1
        if role == "image":
            self._last_image_s = time.monotonic()
        self._synchronizer.add(role, message, time.monotonic())
        self._release()

    def _release(self) -> None:
        for bundle in self._synchronizer.ready(time.monotonic(), self._inputs.published):
            self._newest.offer(bundle)

    def _retrieve(self, bundle: Bundle) -> None:
        proposal = Proposal(stamp_ns=stamp_ns(bundle.image))
        try:
            frame = self._intake.admit(bundle.to_frame(self.config))
            proposal.candidates = self._retriever.retrieve(frame)
            proposal.frame = PackedFrame.of(frame)
        except NoFixError as reason:
            proposal.reason = str(reason)
        self.hand_over(self._proposals, proposal.to_message())
        header = outputs.header(proposal.stamp_ns, self.config.global_frame_id)
        self._candidates.publish(outputs.pose_array(header, proposal.candidates, self.config.mount))

    def _diagnose(self) -> None:
        fault = self._fault()
        counts = {f"{role} messages": self._received[role] for role in self._inputs.names}
        level = DiagnosticStatus.ERROR if fault else DiagnosticStatus.OK
        self.report(level, fault or "receiving", counts | {"skipped": self._newest.skipped})
        if fault != self._logged and time.monotonic() - self._started_s > _SILENCE_S:
            self._logged = fault
            if fault:
                self.get_logger().warning(fault)

    def _fault(self) -> str:
        optional = {
            "attitude": not self.config.topics.attitude,
            "camera_info": self.config.hfov_deg,
        }
        for role, name in self._inputs.names.items():
            if role not in self._inputs.published and not optional.get(role):
                others = ", ".join(self._inputs.alternatives(role)) or "its topic"
                return (
                    f"nothing publishes {self.resolve_topic_name(name)}: set {role}:= to {others}"
                )
        if time.monotonic() - self._last_image_s > _SILENCE_S:
            return (
                "no images arrive: if the camera sends raw frames, make its QoS reliable or start "
                "it with config/fastdds.xml"
            )
        return ""
