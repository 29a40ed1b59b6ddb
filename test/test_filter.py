"""Properties of the filter's arithmetic."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossview_loc.geo.ground_view import new_share
from crossview_loc.geo.pose import Pose
from crossview_loc.navigation.belief import Belief
from crossview_loc.navigation.motion import Motion
from crossview_loc.navigation.watchdog import Watchdog
from crossview_loc.records import Fix

metres = st.floats(-500, 500)
poses = st.builds(
    Pose, metres, metres, st.just(100.0), st.floats(0, 360), st.just(-90.0), st.just(0.0)
)


def belief_at(pose):
    return Belief.of(Fix(pose, [[8, 0], [0, 8]], 1), pose.height_agl_m)


def assert_at(belief, pose):
    assert belief.mean[:2] == pytest.approx(pose.state[:2], abs=1e-6)
    assert math.remainder(math.degrees(belief.mean[2]) - pose.heading_deg, 360) == pytest.approx(
        0, abs=1e-6
    )


@given(poses, poses)
def test_a_step_leads_there_and_its_undoing_back(start, end):
    motion = Motion.between(start, end, 1, 0)
    there = belief_at(start).moved(motion, 3)
    assert_at(there, end)
    assert_at(there.moved(motion.undone(), 3), start)
    assert np.linalg.eigvalsh(there.covariance_m2).min() >= 8


@given(st.floats(0, 360))
def test_headings_join_the_short_way_round(heading_deg):
    left, right = (belief_at(Pose(0, 0, 100, (heading_deg + d) % 360, -90, 0)) for d in (-2, 2))
    assert left.agrees_with(right)
    assert_at(left.joined(right), Pose(0, 0, 100, heading_deg, -90, 0))


def test_half_of_a_fixs_variance_outlasts_any_number_of_them():
    belief = one = belief_at(Pose(0, 0, 100, 0, -90, 0))
    for _ in range(999):
        belief = belief.joined(one)
    assert belief.covariance_m2[0, 0] == pytest.approx(4 + 4 / 1000)


@given(st.floats(0, 150))
def test_new_ground_is_what_no_earlier_view_had(shift_m):
    square = np.array([(0.0, 0), (100, 0), (100, 100), (0, 100)])
    share = new_share(np.add(square, (shift_m, 0)), [square, np.subtract(square, (50, 0))])
    assert share == pytest.approx(min(shift_m / 100, 1), abs=0.03)


def test_the_watchdog_bears_a_glitch_and_clears_slowly():
    watchdog, off_deg = Watchdog(), [0, 1, 1, 0, 1, 1, 1, 1, 0, 1, 0, 0, 0]
    alarms = [watchdog.compare(s, (0, 0), 15, (0, off / 1e3)) for s, off in enumerate(off_deg)]
    assert alarms == [False] * 6 + [True] * 6 + [False]
