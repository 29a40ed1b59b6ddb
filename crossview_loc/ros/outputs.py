"""The core's records as standard ROS messages."""

import array
import math
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from builtin_interfaces.msg import Time
from geographic_msgs.msg import GeoPoint, GeoPose, GeoPoseStamped
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3, Vector3Stamped
from sensor_msgs.msg import Image as ImageMessage
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header

from crossview_loc.config import Mount
from crossview_loc.flights.messages import Message
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Image
from crossview_loc.geo.mounting import body_orientation
from crossview_loc.records import Candidate, Position

# The map has no terrain, so altitude is NaN; this keeps a careless reader from trusting it.
_UNKNOWN_VARIANCE_M2 = 1e12


def header(stamp_ns: int, frame_id: str) -> Message:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def nav_sat_fix(head: Message, position: Position | None) -> Message:
    message = NavSatFix(header=head, latitude=math.nan, longitude=math.nan, altitude=math.nan)
    message.status.status = NavSatStatus.STATUS_NO_FIX
    if position:
        message.status.status = NavSatStatus.STATUS_FIX
        message.latitude, message.longitude = position.lat_deg, position.lon_deg
        covariance_m2 = np.diag([0, 0, _UNKNOWN_VARIANCE_M2])
        covariance_m2[:2, :2] = position.covariance_m2
        message.position_covariance = covariance_m2.ravel()
        message.position_covariance_type = NavSatFix.COVARIANCE_TYPE_APPROXIMATED
    return message


def geo_pose(head: Message, position: Position, mount: Mount) -> Message:
    point = GeoPoint(latitude=position.lat_deg, longitude=position.lon_deg, altitude=math.nan)
    orientation = _orientation(position.attitude, mount)
    return GeoPoseStamped(header=head, pose=GeoPose(position=point, orientation=orientation))


def error_radius(head: Message, position: Position | None) -> Message:
    return Vector3Stamped(header=head, vector=Vector3(x=position.error_m if position else math.inf))


def pose_array(head: Message, candidates: Sequence[Candidate], mount: Mount) -> Message:
    poses = []
    for candidate in candidates:
        x_m, y_m, z_m, *angles_deg = map(float, astuple(candidate.pose)[:6])
        orientation = _orientation(Attitude(*angles_deg), mount)
        poses.append(Pose(position=Point(x=x_m, y=y_m, z=z_m), orientation=orientation))
    return PoseArray(header=head, poses=poses)


def rgb_image(head: Message, image: Image) -> Message:
    height, width = image.shape[:2]
    message = ImageMessage(header=head, height=height, width=width, encoding="rgb8", step=3 * width)
    message.data = array.array("B", image.tobytes())  # Anything else is checked byte by byte.
    return message


def _orientation(camera: Attitude, mount: Mount) -> Message:
    x, y, z, w = body_orientation(camera, mount)
    return Quaternion(x=x, y=y, z=z, w=w)
