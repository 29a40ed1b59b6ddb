"""Between the orientation of a ROS body (forward-left-up, in east-north-up) and its camera's."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from crossview_loc.config import Mount
from crossview_loc.geo.attitude import Attitude, enu_from_optical

type Quaternion = tuple[float, float, float, float]  # x, y, z, w

_ENU_FROM_NORTHBOUND_BODY = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def camera_attitude(enu_from_body: Quaternion, mount: Mount) -> Attitude:
    body = Rotation.from_quat(enu_from_body).as_matrix()
    if mount.stabilized:
        heading_deg = np.degrees(np.arctan2(body[0, 0], body[1, 0])) + mount.yaw_deg
        return replace(unmeasured_attitude(mount), heading_deg=float(heading_deg % 360))
    return Attitude.from_rotation(body @ _body_from_optical(mount))


def unmeasured_attitude(mount: Mount) -> Attitude:
    """What the mount alone tells."""
    return Attitude(None, mount.pitch_deg, mount.roll_deg) if mount.stabilized else Attitude()


def body_orientation(camera: Attitude, mount: Mount) -> Quaternion:
    """The body under a camera of known attitude. Behind a gimbal it is given as level."""
    heading_deg = camera.heading_deg or 0.0
    if mount.stabilized:
        body = Rotation.from_euler("z", 90 - (heading_deg - mount.yaw_deg), degrees=True)
    else:
        optical = enu_from_optical(heading_deg, camera.pitch_deg or 0.0, camera.roll_deg or 0.0)
        body = Rotation.from_matrix(optical @ _body_from_optical(mount).T)
    x, y, z, w = map(float, body.as_quat())
    return x, y, z, w


def _body_from_optical(mount: Mount) -> NDArray[np.float64]:
    optical = enu_from_optical(mount.yaw_deg, mount.pitch_deg, mount.roll_deg)
    return _ENU_FROM_NORTHBOUND_BODY.T @ optical
