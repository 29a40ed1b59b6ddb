"""The `navigation` node: fixes in, the aircraft's position and its health out."""

import time
from collections import Counter

from diagnostic_msgs.msg import DiagnosticStatus
from geographic_msgs.msg import GeoPoseStamped
from geometry_msgs.msg import Vector3Stamped
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String

from crossview_loc.flights.messages import OUTPUT_NAMESPACE, Message, frame_name
from crossview_loc.navigation.navigator import Navigator
from crossview_loc.records import Estimate
from crossview_loc.ros import outputs
from crossview_loc.ros.handoff import OUTCOME_TOPIC, VERDICT_TOPIC, Outcome, Verdict
from crossview_loc.ros.node import CrossviewNode

_STALE_S = 5.0


class NavigationNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("navigation")
        self._navigator = Navigator(self.open_map().frame, self.config)
        self._latest: Estimate | None = None
        self._latest_s = 0.0
        self._counts: Counter[str] = Counter()
        self._fixes = self.create_publisher(NavSatFix, f"{OUTPUT_NAMESPACE}/fix", 10)
        self._poses = self.create_publisher(GeoPoseStamped, f"{OUTPUT_NAMESPACE}/geopose", 10)
        self._errors = self.create_publisher(Vector3Stamped, f"{OUTPUT_NAMESPACE}/error_m", 10)
        self._outcomes = self.create_publisher(String, OUTCOME_TOPIC, 10)
        self.create_subscription(String, VERDICT_TOPIC, self._navigate, 10)
        self.create_timer(1.0, self._diagnose)

    def _navigate(self, message: Message) -> None:
        verdict = Verdict.from_message(message)
        name, time_s = frame_name(verdict.stamp_ns), verdict.stamp_ns / 1e9
        estimate = self._navigator.update(name, time_s, verdict.fix or verdict.reason)
        header = outputs.header(verdict.stamp_ns, self.config.base_frame_id)
        self._fixes.publish(outputs.nav_sat_fix(header, estimate.position))
        self._errors.publish(outputs.error_radius(header, estimate.position))
        if estimate.position:
            self._poses.publish(outputs.geo_pose(header, estimate.position, self.config.mount))
        self._outcomes.publish(Outcome(estimate=estimate).to_message())

        changed = self._latest is None or self._latest.reason != estimate.reason
        self._latest, self._latest_s = estimate, time.monotonic()
        self._counts[f"lost: {estimate.reason}" if estimate.reason else "fixes"] += 1
        if changed:
            self._diagnose()

    def _diagnose(self) -> None:
        if self._latest is None or time.monotonic() - self._latest_s > _STALE_S:
            level, text = DiagnosticStatus.STALE, "no fix: no frames come from retrieval and rerank"
        elif position := self._latest.position:
            level, text = DiagnosticStatus.OK, f"fix within {position.error_m:.0f} m"
        else:
            level, text = DiagnosticStatus.WARN, f"no fix: {self._latest.reason}"
        self.report(level, text, self._counts)
