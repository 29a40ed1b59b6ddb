"""Answering a stamped pixel with the ground that it shows."""

from collections import deque

from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import NavSatFix

from crossview_loc.errors import NoFixError
from crossview_loc.flights.messages import OUTPUT_NAMESPACE, Message, stamp_ns
from crossview_loc.geo.camera import Camera
from crossview_loc.geotagging.ground import GroundPoint, ground_point
from crossview_loc.maps.pack import MapPack
from crossview_loc.navigation.report import Moment
from crossview_loc.ros import outputs
from crossview_loc.ros.node import CrossviewNode

_KEPT_FRAMES = 1800
_MAX_WAITING = 1000


class Geotagger:
    """A detector may be slower than navigation, or quicker."""

    def __init__(self, node: CrossviewNode, pack: MapPack) -> None:
        self._node, self._pack = node, pack
        self._frames: dict[int, tuple[Moment, Camera | None]] = {}
        self._latest_ns = -1
        self._waiting: deque[Message] = deque(maxlen=_MAX_WAITING)
        self._answers = node.create_publisher(NavSatFix, f"{OUTPUT_NAMESPACE}/geotag", _MAX_WAITING)
        node.create_subscription(PointStamped, f"{OUTPUT_NAMESPACE}/pixel", self._ask, _MAX_WAITING)

    def remember(self, frame_ns: int, moment: Moment, camera: Camera | None) -> None:
        self._frames[frame_ns], self._latest_ns = (moment, camera), frame_ns
        if len(self._frames) > _KEPT_FRAMES:
            del self._frames[next(iter(self._frames))]
        for _ in range(len(self._waiting)):
            self._ask(self._waiting.popleft())

    def _ask(self, pixel: Message) -> None:
        if stamp_ns(pixel) > self._latest_ns:
            self._waiting.append(pixel)
            return
        try:
            point: GroundPoint | None = self._place(pixel)
        except NoFixError as reason:
            point = None
            self._node.get_logger().warning(f"no geotag: {reason}", throttle_duration_sec=5)
        self._answers.publish(outputs.nav_sat_fix(pixel.header, point))

    def _place(self, pixel: Message) -> GroundPoint:
        moment, camera = self._frames.get(stamp_ns(pixel), (None, None))
        if moment is None or camera is None:
            raise NoFixError("no recent frame has that stamp")
        accuracy = self._node.config.accuracy
        return ground_point(self._pack, accuracy, moment, camera, (pixel.point.x, pixel.point.y))
