"""The nodes on live video: tracking, the autopilots, the watchdog, hints, and nodes that die."""

import itertools
import math
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from mavros_msgs.msg import GPSINPUT
from nav_msgs.msg import Odometry
from nodes import STAGES, TOPICS
from peer import Vehicle
from px4_msgs.msg import AuxGlobalPosition, VehicleGlobalPosition
from scipy.spatial.transform import Rotation
from std_srvs.srv import Empty
from support import EPOCH_S, Messages
from tf2_msgs.msg import TFMessage
from video import circuit

from crossview_loc import Attitude
from crossview_loc.autopilot.fields import aux_global_position
from crossview_loc.flights.messages import stamp_s
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.records import Position

JAZZY = Messages()


@pytest.fixture(scope="module")
def flight(raster):
    return circuit(raster, 4)


@pytest.fixture(scope="module")
def video(flight):
    return list(flight)


class Camera:
    """Plays a video to and fro, one frame for each answer, so that a slow machine passes too."""

    def __init__(self, system, flight, video):
        self.system, self.flight, self.video = system, flight, video
        self.truth, self.times_s = flight.truth(), (number / 10 for number in itertools.count())
        self.numbers = itertools.cycle([*range(len(video)), *range(len(video) - 2, 0, -1)])

    def records(self, time_s):
        self.number = next(self.numbers)
        frame = replace(self.video[self.number], time_s=time_s)
        return list(JAZZY.flight([frame]))[::-1]

    def connect(self):
        self.system.connect(self.records(0), 5)

    def step(self):
        fix = self.system.ask(self.records(next(self.times_s)))
        if fix.status.status == 0:
            assert haversine_m(fix.latitude, fix.longitude, *self.truth[self.number]) < 5
        return fix

    def until(self, condition):
        deadline_s = time.monotonic() + 90
        while not condition(self.step()):
            assert time.monotonic() < deadline_s


def has_fix(fix):
    return fix.status.status == 0


def matrix(place, turn):
    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    result[:3, 3] = place.x, place.y, place.z
    return result


def test_video_is_tracked_while_matching_is_stuck(system, pack, flight, video):
    odometries, transforms = (
        system.listen("/crossview/odometry", Odometry),
        system.listen("/tf", TFMessage),
    )
    system.start(
        STAGES, {"map": pack.path, "publish_odometry": True, "tf_broadcast": True, **TOPICS}
    )
    (camera := Camera(system, flight, video)).connect()
    assert has_fix(camera.step())
    system.processes["rerank"].send_signal(signal.SIGSTOP)
    assert all(has_fix(camera.step()) for _ in range(30))
    system.wait(lambda: len(odometries) == len(transforms) == 31)

    odometry, pose = odometries[-1], flight.poses[camera.number]
    assert (odometry.header.frame_id, odometry.child_frame_id) == ("map", "base_link")
    body = matrix(odometry.pose.pose.position, odometry.pose.pose.orientation)
    assert body[:3, 3] == pytest.approx(pose.state[:3], abs=3)
    assert odometry.twist.twist.linear.x == pytest.approx(15, abs=1.5)
    assert odometry.pose.covariance[0] == system.heard["fix"][-1].position_covariance[0]
    links = transforms[-1].transforms
    frames = [(link.header.frame_id, link.child_frame_id) for link in links]
    assert frames == [("map", "odom"), ("odom", "base_link")]
    first, second = (matrix(link.transform.translation, link.transform.rotation) for link in links)
    assert first @ second == pytest.approx(body, abs=1e-6)
    assert stamp_s(links[0]) - stamp_s(links[1]) == pytest.approx(0.2, abs=1e-3)


def test_hints_resets_and_restarts(system, pack, flight, video):
    hints = system.node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
    reset = system.node.create_client(Empty, "/reinitialize_global_localization")
    settings = {"map": pack.path, **TOPICS}
    system.start(STAGES, settings)
    (camera := Camera(system, flight, video)).connect()
    assert has_fix(camera.step())
    topics = dict(system.node.get_topic_names_and_types())
    assert not {"/tf", "/crossview/odometry"} & set(topics)

    hint = PoseWithCovarianceStamped()
    hint.header.frame_id, hint.pose.pose.position.x = "odom", 300.0
    hints.publish(hint)
    system.wait_to_hear("initialpose is in frame 'odom', not 'map'")
    hint.header.frame_id = "map"
    hints.publish(hint)
    camera.until(lambda fix: not has_fix(fix))
    camera.until(has_fix)

    for name in ("retrieval", "rerank"):
        system.stop(name)
        done = reset.call_async(Empty.Request())
        system.wait(done.done)
        assert not any(has_fix(camera.step()) for _ in range(5))
        system.start([name], settings)
        camera.until(has_fix)


def test_every_autopilot_gets_the_position_and_then_no_fix(system, pack, flight, video):
    mavros = system.listen("/mavros/gps_input/gps_input", GPSINPUT)
    px4 = system.listen("/fmu/in/aux_global_position_v1", AuxGlobalPosition)
    camera = Camera(system, flight, video)
    with Vehicle("udpin") as vehicle:
        outputs = {f"autopilot.{name}": True for name in ("gps_input", "mavros", "px4")}
        settings = {"map": pack.path, "autopilot.mavlink": vehicle.address, **outputs, **TOPICS}
        system.start([*STAGES, "autopilot"], settings | {"autopilot.stale_s": 5.0})
        assert vehicle.next("GPS_INPUT").fix_type == 1
        camera.connect()
        system.wait(lambda: mavros)
        assert not px4
        # Stamps must be of the present, whose pace is unknown, so it hovers.
        camera.times_s = (time.time() - EPOCH_S for _ in itertools.count())
        camera.numbers = itertools.repeat(0)
        camera.until(lambda _: px4 and mavros[-1].fix_type == 3)
        direct = vehicle.next("GPS_INPUT", lambda message: message.fix_type == 3)
        for lat_deg, lon_deg, sigma_m in [
            (direct.lat / 1e7, direct.lon / 1e7, direct.horiz_accuracy),
            (mavros[-1].lat / 1e7, mavros[-1].lon / 1e7, mavros[-1].horiz_accuracy),
            (px4[-1].lat, px4[-1].lon, px4[-1].eph),
        ]:
            assert haversine_m(lat_deg, lon_deg, *camera.truth[0]) < 5
            assert sigma_m > 12 / 2.45
        assert (px4[-1].id, px4[-1].source, math.isnan(px4[-1].alt)) == (1, 2, True)
        assert px4[-1].timestamp_sample / 1e6 == pytest.approx(time.time(), abs=60)

        system.stop("navigation")
        vehicle.next("GPS_INPUT", lambda message: message.fix_type == 1)
        system.wait(lambda: mavros[-1].fix_type == 1)
        system.wait_to_hear("nothing to fly by: the position is stale")


def test_older_px4_releases_have_their_fields():
    values = aux_global_position(Position(1.0, 2.0, 24.477, [], 80, Attitude()), 10, 1)
    known = VehicleGlobalPosition.get_fields_and_field_types()
    assert set(values) - set(known) == {"id", "source"}
    message = VehicleGlobalPosition(**{name: values[name] for name in set(values) & set(known)})
    assert (message.lat_lon_valid, message.alt_valid, message.eph) == (True, False, 10)


def test_the_link_gives_the_telemetry_and_the_watchdog_its_gnss(system, pack, flight, video):
    frame, pose, (lat_deg, lon_deg) = video[0], flight.poses[0], flight.truth()[0]
    angles_rad = np.radians([pose.roll_deg, pose.pitch_deg + 90, pose.heading_deg])
    random = np.random.default_rng(0)

    def show(east_deg):
        vehicle.poll()
        vehicle.mav.attitude_send(0, *angles_rad, 0, 0, 0)
        # Its fused position is far out, and must not matter.
        vehicle.mav.global_position_int_send(0, 1, 1, 0, round(pose.height_agl_m * 1e3), 9, 9, 9, 0)
        place = round(lat_deg * 1e7), round((lon_deg + east_deg) * 1e7)
        vehicle.mav.gps_raw_int_send(0, 3, *place, *[0] * 6)
        # Without a sensor's noise, it would pass for a frozen picture.
        image = frame.image ^ random.integers(0, 2, frame.image.shape, np.uint8)
        shown = replace(frame, image=image, time_s=time.time() - EPOCH_S)
        return system.ask(list(JAZZY.flight([shown]))[:2])

    def until(text, east_deg):
        deadline_s = time.monotonic() + 90
        while not any(text in message for message in system.diagnoses()):
            show(east_deg)
            assert time.monotonic() < deadline_s, system.diagnoses()[-5:]

    with Vehicle("udpin") as vehicle:
        settings = {"map": pack.path, "autopilot.mavlink": vehicle.address}
        system.start(
            [*STAGES, "autopilot", "watchdog"], settings | {"topics.image": "/camera/image_raw"}
        )
        system.connect(list(JAZZY.flight([frame]))[:2], 5)
        until("GNSS and vision agree", 0)
        assert not any("parted" in message for message in system.diagnoses())
        until("GNSS and vision have parted", 0.001)
        fix = next(filter(has_fix, reversed(system.heard["fix"])))
    assert haversine_m(fix.latitude, fix.longitude, lat_deg, lon_deg) < 5
