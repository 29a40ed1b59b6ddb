import math
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial.transform import Rotation

from crossview_loc.config import Accuracy, Mount
from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.geo.attitude import Attitude, enu_from_optical
from crossview_loc.geo.camera import Camera
from crossview_loc.geo.geodesy import LocalFrame, haversine_m, radius_95_m
from crossview_loc.geo.ground_view import area_m2, footprint_m
from crossview_loc.geo.mounting import body_orientation, camera_attitude
from crossview_loc.geo.pose import Pose, ground_seen, project
from crossview_loc.geo.pose_fit import Prior, fit_pose

CAMERA = Camera.from_hfov(640, 480, 90)
CENTRE, TOP, RIGHT = (319.5, 239.5), (319.5, -0.5), (639.5, 239.5)
headings, pitches, rolls = st.floats(0, 359), st.floats(-110, -40), st.floats(-25, 25)


def seen_m(pose, *pixels):
    return project(np.linalg.inv(pose.image_from_ground(CAMERA)), np.array(pixels))


@pytest.mark.parametrize(
    ("heading", "pitch", "roll", "pixel", "east_north_m"),
    [
        (0, -90, 0, CENTRE, (0, 0)),
        (0, -90, 0, TOP, (0, 75)),
        (0, -90, 0, RIGHT, (100, 0)),
        (90, -90, 0, TOP, (75, 0)),
        (90, -90, 0, RIGHT, (0, -100)),
        (180, -45, 0, CENTRE, (0, -100)),
        (0, -90, 45, CENTRE, (-100, 0)),  # Right wing down points the belly left.
    ],
)
def test_pixels_land_where_worked_by_hand(heading, pitch, roll, pixel, east_north_m):
    assert seen_m(Pose(0, 0, 100, heading, pitch, roll), pixel)[0] == pytest.approx(
        east_north_m, abs=1e-6
    )


def test_rising_ground_is_met_sooner():
    assert seen_m(Pose(0, 0, 100, 0, -45, 0, 0, 0.25), CENTRE)[0] == pytest.approx((0, 80))


@given(headings, pitches, rolls)
def test_angles_survive_a_rotation_matrix(heading, pitch, roll):
    rotation = enu_from_optical(heading, pitch, roll)
    again = enu_from_optical(*astuple(Attitude.from_rotation(rotation)))
    assert again == pytest.approx(rotation, abs=1e-9)


@pytest.mark.parametrize(
    ("yaw_pitch_roll_enu", "mount", "camera"),
    [
        ((0, 0, 0), Mount(), (90, -90, 0)),  # ROS yaw 0 is east.
        ((60, 0, 0), Mount(pitch_deg=-45), (30, -45, 0)),
        ((60, -10, 0), Mount(), (30, -80, 0)),  # ROS pitch is positive nose down.
        ((60, 0, 10), Mount(), (30, -90, 10)),
        ((60, 0, 0), Mount(yaw_deg=90, pitch_deg=-45), (120, -45, 0)),
        ((60, 20, 20), Mount(pitch_deg=-45, stabilized=True), (30, -45, 0)),
    ],
)
def test_mounting_worked_by_hand(yaw_pitch_roll_enu, mount, camera):
    body = Rotation.from_euler("ZYX", yaw_pitch_roll_enu, degrees=True).as_quat()
    assert astuple(camera_attitude(tuple(body), mount)) == pytest.approx(camera, abs=1e-6)


@given(headings, pitches, rolls, headings, pitches, rolls)
def test_mounting_is_undone_for_output(heading, pitch, roll, yaw_deg, pitch_deg, roll_deg):
    mount = Mount(yaw_deg=yaw_deg, pitch_deg=pitch_deg, roll_deg=roll_deg)
    again = camera_attitude(body_orientation(Attitude(heading, pitch, roll), mount), mount)
    assert enu_from_optical(*astuple(again)) == pytest.approx(
        enu_from_optical(heading, pitch, roll), abs=1e-7
    )


def test_footprint_of_a_level_camera():
    assert area_m2(footprint_m(CAMERA, Pose(5, 7, 100, 33, -90, 0))) == pytest.approx(
        30_000, rel=0.01
    )
    with pytest.raises(NoFixError, match="does not look at the ground"):
        footprint_m(CAMERA, Pose(0, 0, 100, 0, 20, 0))


@given(headings, pitches, rolls)
def test_footprint_lies_inside_the_image(heading, pitch, roll):
    pose = Pose(10, -20, 80, heading, pitch, roll)
    pixels = project(pose.image_from_ground(CAMERA), footprint_m(CAMERA, pose))
    assert (pixels > -1e-6).all()
    assert (pixels < (640, 480)).all()


@given(st.floats(-80, 80), st.floats(-180, 180), headings, st.floats(100, 20_000))
def test_local_frame_agrees_with_the_ellipsoid(lat_deg, lon_deg, bearing_deg, distance_m):
    frame, geod = LocalFrame(lat_deg, lon_deg), Geod(ellps="WGS84")
    far_lon_deg, far_lat_deg, _ = geod.fwd(lon_deg, lat_deg, bearing_deg, distance_m)
    east_m, north_m = frame.to_east_north_m(far_lat_deg, far_lon_deg)
    expected = distance_m * np.exp(1j * math.radians(bearing_deg))
    assert (east_m, north_m) == pytest.approx((expected.imag, expected.real), abs=0.1)
    assert haversine_m(lat_deg, lon_deg, far_lat_deg, far_lon_deg) == pytest.approx(
        distance_m, rel=0.006
    )
    up_lat_deg, up_lon_deg = frame.to_lat_lon_deg(east_m, north_m + 10)
    true_deg = geod.inv(far_lon_deg, far_lat_deg, up_lon_deg, up_lat_deg)[0]
    assert frame.grid_north_deg(far_lat_deg, far_lon_deg) == pytest.approx(true_deg, abs=0.01)


@pytest.mark.parametrize("minor_m", [0, 1, 2, 3, 4, 5])
def test_radius_holds_95_percent(minor_m):
    errors_m = np.random.default_rng(0).normal(0, (5, minor_m), (200_000, 2))
    expected_m = np.percentile(np.hypot(*errors_m.T), 95)
    assert radius_95_m(np.diag([25, minor_m**2])) == pytest.approx(expected_m, rel=0.01)


@given(headings, pitches, rolls, st.integers(0, 99))
def test_pose_is_solved_despite_outliers(heading, pitch, roll, seed):
    random, true = np.random.default_rng(seed), Pose(300, -200, 100, heading, pitch, roll)
    corners_m = footprint_m(CAMERA, true)
    ground_m = random.dirichlet(np.full(len(corners_m), 0.3), 80) @ corners_m
    image_px = project(true.image_from_ground(CAMERA), ground_m)
    ground_m[:20] += random.choice([-1, 1], (20, 2)) * random.uniform(25, 50, (20, 2))
    start = Pose(310, -210, 115, heading + 7, pitch, roll)
    prior = Prior.of(start, 115, Attitude(None, pitch, roll), Accuracy())

    def misses_m(states):
        return ground_m - ground_seen(states, CAMERA, image_px)

    ranges_m = np.hypot(*(ground_m - start.state[:2]).T)
    solved, _ = fit_pose(misses_m, ranges_m, np.arange(80) >= 20, start, prior, 2)
    assert astuple(solved)[:3] == pytest.approx((300, -200, 100), abs=0.3)


@pytest.mark.parametrize(
    "arguments",
    [
        (640, 480, 0, 1, 0, 0),
        (640, 480, math.nan, 1, 0, 0),
        (640, 480, 1, 1, 0, 0, (0.1,) * 4, "omni"),
    ],
)
def test_impossible_cameras_are_refused(arguments):
    with pytest.raises(CrossviewError, match="calibrate"):
        Camera(*arguments)
