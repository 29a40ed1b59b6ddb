"""Publishing one frame's estimate on each topic that is on."""

from geographic_msgs.msg import GeoPoseStamped
from geometry_msgs.msg import Vector3Stamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from crossview_loc.flights.messages import OUTPUT_NAMESPACE
from crossview_loc.navigation.navigator import Navigator
from crossview_loc.records import Estimate
from crossview_loc.ros import outputs
from crossview_loc.ros.handoff import OUTCOME_TOPIC, Outcome
from crossview_loc.ros.node import CrossviewNode


class PositionPublisher:
    def __init__(self, node: CrossviewNode) -> None:
        self._config = config = node.config
        self._fixes = node.create_publisher(NavSatFix, f"{OUTPUT_NAMESPACE}/fix", 10)
        self._poses = node.create_publisher(GeoPoseStamped, f"{OUTPUT_NAMESPACE}/geopose", 10)
        self._errors = node.create_publisher(Vector3Stamped, f"{OUTPUT_NAMESPACE}/error_m", 10)
        self._outcomes = node.create_publisher(String, OUTCOME_TOPIC, 10)
        if config.publish_odometry:
            self._odometry = node.create_publisher(Odometry, f"{OUTPUT_NAMESPACE}/odometry", 10)
        if config.tf_broadcast:
            self._transforms = node.create_publisher(TFMessage, "/tf", 100)

    def publish(self, stamp_ns: int, estimate: Estimate, navigator: Navigator) -> None:
        config, position, moment = self._config, estimate.position, navigator.moment
        header = outputs.header(stamp_ns, config.base_frame_id)
        self._outcomes.publish(Outcome(estimate=estimate).to_message())
        self._fixes.publish(outputs.nav_sat_fix(header, position))
        self._errors.publish(outputs.error_radius(header, position))
        if not (position and moment.belief and moment.path):
            return
        self._poses.publish(outputs.geo_pose(header, position, config.mount))
        pose = moment.belief.place(moment.path)
        if config.publish_odometry:
            yaw_rad2 = moment.belief.covariance[2, 2]
            self._odometry.publish(outputs.odometry(stamp_ns, pose, position, yaw_rad2, config))
        # An outside odometry owns the link from odom to the body. Else image odometry gives it.
        drifting = navigator.reckoning.outside if config.topics.odometry else moment.path
        if config.tf_broadcast and drifting:
            links = [outputs.map_to_odom(stamp_ns, pose, drifting, config)]
            if not config.topics.odometry:
                links.append(outputs.odom_to_base(stamp_ns, drifting, config))
            self._transforms.publish(TFMessage(transforms=links))
