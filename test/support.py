"""Writing flights as bags, and other things that several tests need."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from crossview_loc.config import Config, Mount
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.mounting import body_orientation

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
ALONE = Config(each_frame=True)
EPOCH_S = 1_800_000_000
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def miss_m(estimate, place):
    assert estimate.position, estimate.reason
    return float(haversine_m(estimate.position.lat_deg, estimate.position.lon_deg, *place))


def assert_same_fixes(track, reference):
    assert [row.status for row in track] == [row.status for row in reference]
    pairs = [(a.lat_lon_deg, b.lat_lon_deg) for a, b in zip(track, reference, strict=True)]
    apart_m = [haversine_m(*a, *b) for a, b in pairs if a]
    assert apart_m
    assert max(apart_m) < 1


class Messages:
    """Builds messages of one ROS distribution, without ROS."""

    def __init__(self, distribution=Stores.ROS2_JAZZY):
        self.store = get_typestore(distribution)

    def make(self, type_name, **fields):
        name = type_name.replace("/", "/msg/") if "/msg/" not in type_name else type_name
        for field, (_, detail) in self.store.fielddefs[name][1]:
            if field.lower() in fields:  # ROS 1 has some in capitals.
                fields[field] = fields.pop(field.lower())
            else:
                fields[field] = self._empty(detail)
        return self.store.types[name](**fields)

    def _empty(self, detail):
        if isinstance(detail, str):
            return self.make(detail)
        if isinstance(detail[0], str):
            return {"string": "", "bool": False, "float32": 0.0, "float64": 0.0}.get(detail[0], 0)
        (_, (dtype, _)), length = detail
        return np.zeros(length, dtype)

    def stamped(self, type_name, time_s, **fields):
        sec, nanosec = divmod(EPOCH_S * 10**9 + round(time_s * 1e9), 10**9)
        stamp = self.make("builtin_interfaces/Time", sec=sec, nanosec=nanosec)
        return self.make(type_name, header=self.make("std_msgs/Header", stamp=stamp), **fields)

    def image(self, time_s, rgb, compressed=False):
        if compressed:
            data = cv2.imencode(".png", rgb[..., ::-1])[1]
            return self.stamped("sensor_msgs/CompressedImage", time_s, format="png", data=data)
        height, width = rgb.shape[:2]
        shape = {"height": height, "width": width, "step": 3 * width}
        return self.stamped("sensor_msgs/Image", time_s, encoding="rgb8", data=rgb.ravel(), **shape)

    def camera_info(self, time_s, camera):
        return self.stamped(
            "sensor_msgs/CameraInfo",
            time_s,
            width=camera.width_px,
            height=camera.height_px,
            k=camera.matrix.ravel(),
            d=np.array(camera.distortion, float),
            distortion_model=camera.distortion_model,
        )

    def imu(self, time_s, attitude):
        known = attitude.roll_deg, attitude.pitch_deg, attitude.heading_deg
        variances = np.diag([10.0 if angle is None else 1e-3 for angle in known]).ravel()
        if attitude.pitch_deg is None:
            attitude = replace(attitude, pitch_deg=-90.0)
        turn = dict(zip("xyzw", body_orientation(attitude, Mount()), strict=True))
        orientation = self.make("geometry_msgs/Quaternion", **turn)
        return self.stamped(
            "sensor_msgs/Imu", time_s, orientation=orientation, orientation_covariance=variances
        )

    def odometry(self, time_s, pose):
        message = self.stamped("nav_msgs/Odometry", time_s)
        body = message.pose.pose
        body.position.x, body.position.y, body.position.z = pose.state[:3]
        body.orientation = self.imu(time_s, Attitude(*pose.state[3:6])).orientation
        return message

    def flight(self, frames, truth=None, compressed=False, stamped_height=True):
        """(topic, time of recording, message) for a flight, telemetry after its image."""
        for index, frame in enumerate(frames):
            time_s = frame.time_s
            image_topic = "/camera/image_raw" + "/compressed" * compressed
            yield image_topic, time_s, self.image(time_s, frame.image, compressed)
            yield "/camera/camera_info", time_s + 0.001, self.camera_info(time_s, frame.camera)
            if frame.attitude != Attitude():
                yield "/imu", time_s + 0.01, self.imu(time_s, frame.attitude)
            if stamped_height:
                height = self.stamped(
                    "sensor_msgs/Range", time_s, range=float(frame.height_agl_m), max_range=math.inf
                )
            else:
                height = self.make("std_msgs/Float64", data=frame.height_agl_m)
            yield "/rel_alt", time_s + 0.02, height
            if truth:
                place = dict(zip(("latitude", "longitude"), truth[index], strict=True))
                fix = self.stamped("sensor_msgs/NavSatFix", time_s, **place)
                yield "/gnss", time_s + 0.03, fix

    def write(self, path, records, storage=StoragePlugin.MCAP):
        with Writer(path, version=8, storage_plugin=storage) as writer:
            connections = {}
            for topic, time_s, message in records:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                if not isinstance(message, bytes):
                    message = self.store.serialize_cdr(message, message.__msgtype__)
                writer.write(connections[topic], round((EPOCH_S + time_s) * 1e9), message)
        return path
