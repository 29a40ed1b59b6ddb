"""The `rerank` node: proposed places in, one fix or none out."""

from sensor_msgs.msg import Image
from std_msgs.msg import String

from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.flights.messages import OUTPUT_NAMESPACE, Message
from crossview_loc.rerank.picture import draw_match
from crossview_loc.ros import outputs
from crossview_loc.ros.handoff import PROPOSAL_TOPIC, VERDICT_TOPIC, Proposal, Verdict
from crossview_loc.ros.node import CrossviewNode, Newest
from crossview_loc.stages import make_reranker


class RerankNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("rerank")
        if self.config.reranker == "loftr":
            raise CrossviewError(
                "loftr needs torch, so it is for `crossview localize`: change rerank"
            )
        self._pack = self.open_map()
        self._reranker = make_reranker(self._pack, self.config)
        self._verdicts = self.create_publisher(String, VERDICT_TOPIC, 10)
        self._pictures = self.create_publisher(Image, f"{OUTPUT_NAMESPACE}/match_image", 1)
        self.create_subscription(String, PROPOSAL_TOPIC, Newest(self, self._rerank).offer, 1)

    def _rerank(self, message: Message) -> None:
        proposal = Proposal.from_message(message)
        verdict = Verdict(stamp_ns=proposal.stamp_ns, reason=proposal.reason)
        frame = proposal.frame.unpack() if proposal.frame else None
        if frame:
            try:
                verdict.fix = self._reranker.rerank(frame, proposal.candidates)
            except NoFixError as reason:
                verdict.reason = str(reason)
        self.hand_over(self._verdicts, verdict.to_message())

        if frame and proposal.candidates and self._pictures.get_subscription_count():
            pose = (verdict.fix or proposal.candidates[0]).pose
            picture = draw_match(self._pack, frame, pose, verdict.reason or "fix")
            header = outputs.header(proposal.stamp_ns, self.config.global_frame_id)
            self._pictures.publish(outputs.rgb_image(header, picture))
