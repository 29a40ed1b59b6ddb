"""The three stages' nodes, on stills and on bags."""

import math
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from nodes import OUTPUTS, STAGES, TOPICS
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, NavSatFix
from std_msgs.msg import String
from support import EPOCH_S, Messages, assert_same_fixes

from crossview_loc import Camera, evaluate
from crossview_loc.evaluation.track import read_track
from crossview_loc.flights.messages import stamp_s, to_image
from crossview_loc.geo.geodesy import haversine_m, radius_95_m
from crossview_loc.geo.pose import project

JAZZY = Messages()


def test_colcon_installs_what_the_launch_needs(install):
    assert (install / "share/crossview_loc/launch/localize.launch.py").is_file()
    assert (install / "share/crossview_loc/config/fastdds.xml").is_file()
    assert all(os.access(install / "lib/crossview_loc" / name, os.X_OK) for name in STAGES)


@pytest.mark.parametrize("qos", [qos_profile_sensor_data, 5], ids=["best effort", "reliable"])
def test_raw_1080p_gives_every_output(system, pack, rendered, qos):
    flight = replace(rendered, camera=Camera.from_hfov(1920, 1080, 72), poses=rendered.poses[:3])
    records = list(JAZZY.flight(flight))
    system.start(STAGES, {"map": pack.path, **TOPICS})
    system.connect(records, qos)
    for index, (pose, place) in enumerate(zip(flight.poses, flight.truth(), strict=True)):
        system.ask(records[4 * index : 4 * index + 4])
        system.wait(lambda n=index: all(len(system.heard[name]) > n for name in OUTPUTS))
        fix, geopose, error, candidates, picture = (system.heard[name][index] for name in OUTPUTS)
        assert {stamp_s(system.heard[name][index]) for name in OUTPUTS} == {EPOCH_S + index}
        assert fix.status.status == 0
        assert haversine_m(fix.latitude, fix.longitude, *place) < 4
        assert math.isnan(fix.altitude)
        covariance_m2 = np.reshape(fix.position_covariance, (3, 3))[:2, :2]
        assert error.vector.x == pytest.approx(radius_95_m(covariance_m2))
        point, turn = geopose.pose.position, geopose.pose.orientation
        assert (point.latitude, point.longitude) == (fix.latitude, fix.longitude)
        nose = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply([1, 0, 0])
        assert math.degrees(math.atan2(*nose[:2])) % 360 == pytest.approx(pose.heading_deg, abs=3)
        best = candidates.poses[0].position
        assert len(candidates.poses) == 5
        assert math.hypot(best.x - pose.east_m, best.y - pose.north_m) < 15
        assert to_image(picture).std() > 10
    system.wait_to_hear("fix within")

    tags = system.listen("/crossview/geotag", NavSatFix)
    point = JAZZY.make("geometry_msgs/Point", x=1800.0, y=100.0)
    pixels = [
        ("/crossview/pixel", 0, JAZZY.stamped("geometry_msgs/PointStamped", time_s, point=point))
        for time_s in (1, 0.5)
    ]
    system.connect(pixels, 10)
    system.publish(pixels)
    system.wait(lambda: len(tags) == 2)
    ground_from_image = np.linalg.inv(flight.poses[1].image_from_ground(flight.camera))
    true_deg = pack.frame.to_lat_lon_deg(*project(ground_from_image, np.array([[1800.0, 100]]))[0])
    assert haversine_m(tags[0].latitude, tags[0].longitude, *true_deg) < 2
    assert [(stamp_s(tag) - EPOCH_S, tag.status.status) for tag in tags] == [(1, 0), (0.5, -1)]

    for name, number in zip(STAGES, (signal.SIGTERM, signal.SIGINT, signal.SIGTERM), strict=True):
        system.processes[name].send_signal(number)
        status, errors = system.finish(name)
        assert (status, "Traceback" in errors) == (0, False)


def test_bad_frames_cost_themselves_and_the_newest_wins(system, pack, frames):
    def records(time_s, **changes):
        return list(JAZZY.flight([replace(frames[0], time_s=time_s, **changes)]))

    system.start(STAGES, {"map": pack.path, **TOPICS})
    system.connect(records(0), 5)
    (topic, _, image), *telemetry = records(1)
    for bad, reason in [
        ([(topic, 1, replace(image, data=image.data[:99])), *telemetry], "corrupt image"),
        (records(2, height_agl_m=0.5), "height is not that of a flight"),
        (records(0.5), "stamp went backwards"),
    ]:
        fix = system.ask(bad)
        assert (fix.status.status, math.isnan(fix.latitude)) == (-1, True)
        system.wait_to_hear(f"no fix: {reason}")
    assert system.heard["geopose"] == []
    assert system.ask(records(3, height_agl_m=math.nan)).status.status == 0

    # Held still, the node cannot keep up, however fast the machine is.
    system.processes["navigation"].send_signal(signal.SIGSTOP)
    for time_s in range(10, 16):
        system.publish(records(time_s))
    system.processes["navigation"].send_signal(signal.SIGCONT)
    system.wait(lambda: stamp_s(system.heard["fix"][-1]) == EPOCH_S + 15)
    assert len(system.heard["fix"]) < 4 + 6


@pytest.mark.parametrize("options", [{}, {"compressed": True, "stamped_height": False}])
def test_a_replayed_bag_gives_the_folders_fixes(
    system, pack, frames, rendered, folder_track, tmp_path, options
):
    bag = JAZZY.write(tmp_path / "bag", JAZZY.flight(frames, rendered.truth(), **options))
    system.start([*STAGES, "replay"], {"map": pack.path, "bag": bag, "rate": 0.0})
    system.wait(lambda: system.heard["fix"])
    topics = system.node.get_topic_names_and_types()
    positions = {name for name, types in topics if "NavSatFix" in types[0]}
    assert positions == {"/crossview/fix", "/crossview/geotag"}
    assert system.finish("replay") == (0, "")
    assert_same_fixes(read_track(tmp_path / "crossview_run"), folder_track)
    assert evaluate(tmp_path / "crossview_run", bag).errors.worst_m < 4
    assert '"scored": 6' in (tmp_path / "crossview_run" / "metrics.json").read_text()


def test_the_papers_pipeline_runs_in_the_same_nodes(system, tile_pack, frames, rendered, tmp_path):
    bag = JAZZY.write(tmp_path / "bag", JAZZY.flight(frames, rendered.truth()))
    settings = {"map": tile_pack.path, "method": "atrpf", "rerank": "sift"}
    system.start([*STAGES, "replay"], settings | {"bag": bag, "rate": 0.0})
    system.wait(lambda: system.heard["candidates"])
    assert len(system.heard["candidates"][0].poses) == 5
    assert system.finish("replay") == (0, "")
    metrics = evaluate(tmp_path / "crossview_run", bag)
    assert metrics.share_located > 0.8
    assert metrics.errors.worst_m < 8


@pytest.mark.parametrize(
    ("rerank", "cause"), [("auto", "superglue model is missing"), ("loftr", "needs torch")]
)
def test_a_reranker_that_cannot_fly_is_named(system, tile_pack, tmp_path, rerank, cause):
    settings = {"map": tile_pack.path, "method": "atrpf", "rerank": rerank}
    system.start(["rerank"], settings | {"model_folder": tmp_path})
    status, line = system.finish("rerank")
    assert status == 1
    assert cause in line


def test_the_first_frame_waits_for_a_late_stage(system, pack, frames):
    records = list(JAZZY.flight(frames[:1]))
    system.start(["retrieval", "navigation"], {"map": pack.path, **TOPICS})
    system.connect(records, 5)
    system.publish(records)
    system.start(["rerank"], {"map": pack.path})
    system.wait(lambda: system.heard["fix"])
    assert system.heard["fix"][0].status.status == 0


def test_wrong_topics_are_named(system, pack):
    system.node.create_publisher(Image, "/front/image_raw", 1)
    system.start(["navigation"], {"map": pack.path})
    system.wait_to_hear("nothing publishes /image: set image:= to /front/image_raw")
    system.node.create_publisher(String, "/height", 1)
    status, errors = system.finish("navigation")
    assert status == 1
    assert errors.splitlines()[-1].startswith("crossview: topic /height is std_msgs/msg/String")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "no map was given"),
        ({"map": "absent.cvmap"}, "no map pack at"),
        ({"mount.pich_deg": 1.0}, "did you mean mount.pitch_deg"),
    ],
)
def test_a_bad_start_gets_one_line(system, parameters, cause):
    system.start(["navigation"], parameters)
    status, errors = system.finish("navigation")
    (line,) = errors.splitlines()
    assert (status, cause in line) == (1, True)
