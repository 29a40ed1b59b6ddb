"""The `replay` node: plays a bag's inputs to the live nodes, and saves and scores their answers."""

import array
import queue
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from std_msgs.msg import String

from crossview_loc.errors import CrossviewError
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.bag import BagFlight
from crossview_loc.flights.messages import Message, frame_name, stamp_ns
from crossview_loc.flights.synchronizer import WAIT_S
from crossview_loc.records import Estimate
from crossview_loc.report.album import Album
from crossview_loc.report.run import save_run
from crossview_loc.ros.handoff import (
    OUTCOME_TOPIC,
    PROPOSAL_TOPIC,
    QUERY_TOPIC,
    VERDICT_TOPIC,
    Outcome,
)
from crossview_loc.ros.inputs import message_class, topic_names
from crossview_loc.ros.node import CrossviewNode

_ANSWER_TIMEOUT_S = 60.0
_SETTLE_S = 1.0  # A subscriber is seen a moment before it is connected.


class ReplayNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("replay")
        path, gnss = Path(self.options["bag"]), self.options["gnss"]
        self._flight = BagFlight(path, self.config)
        # The GNSS topic is read from the file here, and is never published.
        self._truth = Truth(path, gnss) if gnss else Truth.of(self._flight)
        self._pack = self.open_map() if self.options["map"] else None
        self._album = Album()
        for _ in self._album.watch(self._flight):  # Now, so as to take no time from the nodes.
            pass
        names = topic_names(self.config)
        self._players = {
            role: self.create_publisher(message_class(topic.type_name), names[role], 20)
            for role, topic in self._flight.inputs.items()
        }
        self._unanswered: deque[int] = deque()
        self._answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.create_subscription(String, OUTCOME_TOPIC, self._answers.put, 100)
        self.in_background(self._replay)

    def _replay(self) -> None:
        while not self._nodes_are_up():
            if self.stopping.wait(0.1):
                return
        time.sleep(_SETTLE_S)
        output = Path(self.options["output"])
        metrics = save_run(self._play(), output, self.config, self._truth, self._pack, self._album)
        print(f"{metrics}\nSaved in {output}", flush=True)

    def _nodes_are_up(self) -> bool:
        links = (
            self.resolve_topic_name(topic) for topic in (QUERY_TOPIC, PROPOSAL_TOPIC, VERDICT_TOPIC)
        )
        players = self._players.values()
        return all(map(self.count_subscribers, links)) and all(
            player.get_subscription_count() for player in players
        )

    def _play(self) -> Iterator[Estimate]:
        rate = self.options["rate"]
        started: tuple[float, float] | None = None
        image_s = 0.0
        unstamped: dict[str, tuple[float, Message]] = {}
        for role, time_s, recorded in self._flight.messages():
            if recorded is None:
                continue
            message = copy_fields(recorded, self._players[role].msg_type())
            if rate > 0:
                started = started or (time.monotonic(), time_s)
                self.stopping.wait(started[0] + (time_s - started[1]) / rate - time.monotonic())
            in_step = rate <= 0 and (role == "image" or time_s > image_s + WAIT_S)
            yield from self._collect(wait=in_step)
            if role == "image":
                image_s = time_s
                self._unanswered.append(stamp_ns(message))
                # What has no stamp is matched by arrival, which another speed would spoil.
                for other, (other_s, latest) in unstamped.items():
                    if time_s - other_s <= self.config.topics.tolerance_s:
                        self._players[other].publish(latest)
            elif not hasattr(message, "header"):
                unstamped[role] = time_s, message
            self._players[role].publish(message)
        yield from self._collect(wait=True)

    def _collect(self, wait: bool) -> Iterator[Estimate]:
        """The answers so far, or all that are due, with a row for each frame passed over."""
        deadline_s = time.monotonic() + _ANSWER_TIMEOUT_S
        while not self.stopping.is_set():
            if not self._unanswered or (not wait and self._answers.empty()):
                return
            if time.monotonic() > deadline_s:
                raise CrossviewError("the nodes stopped answering: see /diagnostics")
            try:
                estimate = Outcome.from_message(self._answers.get(timeout=0.1)).estimate
            except queue.Empty:
                continue
            if estimate.name in map(frame_name, self._unanswered):
                while (name := frame_name(sent_ns := self._unanswered.popleft())) != estimate.name:
                    yield Estimate(name, sent_ns / 1e9, reason="skipped for a newer frame")
                yield estimate
        raise CrossviewError("the replay was interrupted: its rows so far are kept")


def copy_fields(recorded: Message, message: Message) -> Message:
    """Field by field, since the bag may come from another distribution."""
    for field in message.get_fields_and_field_types():
        if (value := getattr(recorded, field, None)) is None:
            continue
        empty = getattr(message, field)
        if hasattr(empty, "get_fields_and_field_types"):
            copy_fields(value, empty)
        elif isinstance(empty, array.array):
            setattr(message, field, array.array(empty.typecode, value.tobytes()))
        else:
            setattr(message, field, value)
    return message
