"""A ROS 2 bag, in MCAP or SQLite, read without ROS."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights import messages
from crossview_loc.flights.messages import INPUT_TYPES, Message
from crossview_loc.flights.synchronizer import Synchronizer
from crossview_loc.records import BadFrame, Frame


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    type_name: str
    count: int


class Bag:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise CrossviewError(f"there is no bag at {path}: give its folder, .mcap or .db3 file")
        self.path = path
        with self._open() as reader:
            self.topics = {
                name: Topic(name, info.msgtype or "", info.msgcount)
                for name, info in reader.topics.items()
                if info.msgcount
            }

    def find(self, name: str, types: Collection[str], setting: str) -> Topic | None:
        """The topic of that name or, with no name, the only one of those types."""
        fitting = [
            topic.name
            for topic in self.topics.values()
            if messages.can_be_input(topic.name, [topic.type_name], types)
        ]
        if name:
            if (topic := self.topics.get("/" + name.lstrip("/"))) is None:
                raise CrossviewError(
                    f"{self.path} has no topic {name}: set {setting} to one of "
                    + ", ".join(fitting or self.topics)
                )
            return topic
        if len(fitting) > 1:
            raise CrossviewError(
                f"{self.path} has several topics that fit: set {setting} to one of "
                f"{', '.join(fitting)}"
            )
        return self.topics[fitting[0]] if fitting else None

    def read(self, topics: Collection[Topic]) -> Iterator[tuple[Topic, float, Message | None]]:
        """Each message with its time of recording, or `None` for one that is corrupt."""
        names = {topic.name for topic in topics}
        with self._open() as reader:
            connections = [c for c in reader.connections if c.topic in names]
            for connection, time_ns, data in reader.messages(connections):
                try:
                    message = reader.deserialize(data, connection.msgtype)
                except AnyReaderError:
                    message = None
                yield self.topics[connection.topic], time_ns * 1e-9, message

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            # Only bags from before Iron lack their own definitions.
            with AnyReader(
                [self.path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)
            ) as reader:
                yield reader
        except Exception as error:  # rosbags passes on whatever its storage back ends raise.
            raise CrossviewError(
                f"cannot read {self.path} as a ROS 2 bag ({error}): copy it again or repair it"
            ) from error


class BagFlight:
    def __init__(self, path: Path, config: Config) -> None:
        self.bag = Bag(path)
        self.inputs: dict[str, Topic] = {}
        self._config = config
        for role in messages.input_roles(config.topics):
            name, types = getattr(config.topics, role), INPUT_TYPES[role]
            if role == "camera_info" and not name:
                sibling = messages.camera_info_topic(self.inputs["image"].name)
                name = sibling if sibling in self.bag.topics else ""
            if topic := self.bag.find(name, types, f"topics.{role}"):
                messages.check_type(role, topic.name, topic.type_name)
                self.inputs[role] = topic
            elif role == "image" or (role == "camera_info" and not config.hfov_deg):
                cure = "record one, or set hfov_deg" if role == "camera_info" else "record one"
                raise CrossviewError(f"{path} has no {role} topic ({' or '.join(types)}): {cure}")

    def __len__(self) -> int:
        return self.inputs["image"].count

    def messages(self) -> Iterator[tuple[str, float, Message | None]]:
        """Each input message, with its role and its time of recording."""
        roles = {topic: role for role, topic in self.inputs.items()}
        for topic, time_s, message in self.bag.read(roles):
            yield roles[topic], time_s, message

    def __iter__(self) -> Iterator[Frame | BadFrame]:
        synchronizer = Synchronizer(self._config.topics.tolerance_s)

        def due(now_s: float) -> Iterator[Frame | BadFrame]:
            return (
                bundle.to_frame(self._config) for bundle in synchronizer.ready(now_s, self.inputs)
            )

        for role, time_s, message in self.messages():
            yield from due(time_s)
            if message is not None:
                synchronizer.add(role, message, time_s)
            elif role == "image":
                yield BadFrame(f"{time_s:.6f}", None, "corrupt image")
        yield from due(math.inf)
