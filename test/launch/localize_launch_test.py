"""The launch file itself. Run this with `launch_test`, in a sourced workspace."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

import launch_testing
from ament_index_python.packages import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch_testing.actions import ReadyToTest
from launch_testing.asserts import assertExitCodes

from launch import LaunchDescription

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import Messages

from crossview_loc import Camera
from crossview_loc.demo import figure_eight
from crossview_loc.flights.rendered import RenderedFlight
from crossview_loc.maps.landscape import write_landscape

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("ROS_DOMAIN_ID", "39")
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)


def generate_test_description():
    write_landscape(FOLDER / "map.tif", side_m=640)
    camera = Camera.from_hfov(1920, 1080, 72)
    flight, ros = RenderedFlight(FOLDER / "map.tif", figure_eight(5, 180, 120), camera), Messages()
    bag = ros.write(FOLDER / "bag", ros.flight(flight, flight.truth()))
    arguments = {"map": FOLDER / "map.tif", "bag": bag, "output": FOLDER / "out"}
    arguments |= {"rate": 0, "namespace": "uav1"}
    share = get_package_share_directory("crossview_loc")
    localize = IncludeLaunchDescription(
        f"{share}/launch/localize.launch.py",
        launch_arguments=[(name, str(value)) for name, value in arguments.items()],
    )
    return LaunchDescription([localize, ReadyToTest()])


class TestReplay(unittest.TestCase):
    def test_it_reports_its_score(self, proc_output):
        proc_output.assertWaitFor("5 of 5", stream="stdout", timeout=120)


@launch_testing.post_shutdown_test()
class TestAfterwards(unittest.TestCase):
    def test_the_stages_ran_and_stopped_cleanly(self, proc_info):
        for name in ("retrieval", "rerank", "navigation"):
            assertExitCodes(proc_info, process=name)

    def test_the_fixes_are_right(self):
        errors = json.loads((FOLDER / "out" / "metrics.json").read_text())["errors"]
        self.assertEqual(errors["scored"], 5)
        self.assertLess(errors["worst_m"], 4)
