"""The autopilot outputs and inputs, against a pymavlink peer on loopback."""

import math
import threading
import time
from dataclasses import astuple, replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from peer import Vehicle
from pymavlink.dialects.v20 import common
from scipy.spatial.transform import Rotation

from crossview_loc import Attitude, Config, CrossviewError, Estimate, load_config
from crossview_loc.autopilot import fields
from crossview_loc.autopilot.beacon import Beacon
from crossview_loc.autopilot.link import Link
from crossview_loc.autopilot.telemetry import Telemetry
from crossview_loc.config import Mount
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.mounting import camera_attitude
from crossview_loc.records import Position, Velocity

HERE = Position(
    -33.8567844, 151.2152967, 24.477, [[100, 0], [0, 100]], 80, Attitude(), Velocity(3, -4, 0.7)
)
# Noon on a Wednesday, in GPS week 2452.
NOON_S = datetime(2027, 1, 6, 12, tzinfo=UTC).timestamp()
CODEC = common.MAVLink(None)


class Sender:
    def __init__(self, address, gps_input=True):
        settings = {"autopilot.mavlink": address, "autopilot.gps_input": gps_input}
        self.position, self.heard, self.stopping = HERE, [], threading.Event()
        self.link = Link(
            load_config(None, settings).autopilot,
            lambda: fields.gps_input(self.position, NOON_S, 1),
            self.heard.append,
        )
        self.thread = threading.Thread(target=self.link.run, args=[self.stopping])

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()


def test_gps_input_has_its_fields_and_units():
    with Vehicle("udpin") as vehicle, Sender(vehicle.address) as sender:
        fix = vehicle.next("GPS_INPUT")
        sender.position = None
        lost = vehicle.next("GPS_INPUT", lambda message: message.fix_type != 3)
    assert (fix.get_srcSystem(), fix.gps_id, fix.fix_type) == (1, 1, 3)
    assert (fix.lat, fix.lon, fix.vn, fix.ve) == (-338567844, 1512152967, -4, 3)
    assert (fix.time_week, fix.time_week_ms) == (2452, (3.5 * 86400 + 18) * 1000)
    assert fix.time_usec / 1e6 == pytest.approx(time.time(), abs=60)
    assert (fix.horiz_accuracy, fix.speed_accuracy) == pytest.approx((10, 0.7))
    assert (fix.satellites_visible, fix.yaw) == (6, 0)
    assert 1.39 < fix.hdop <= 1.4
    unknown = "ALT", "VDOP", "VEL_VERT", "VERTICAL_ACCURACY"
    assert fix.ignore_flags == sum(getattr(common, f"GPS_INPUT_IGNORE_FLAG_{x}") for x in unknown)
    assert (lost.fix_type, lost.satellites_visible, lost.lat, lost.lon) == (1, 0, 0, 0)


def test_it_sends_ten_for_each_heartbeat():
    """Counted against the link's own 1 Hz, so that a slow machine slows both."""
    with Vehicle("udpin") as vehicle, Sender(vehicle.address):
        for _ in range(4):
            vehicle.next("HEARTBEAT")
    assert 3 / 0.215 < vehicle.counts["GPS_INPUT"] <= 32


def test_a_link_alone_sends_no_position_and_hears_only_its_vehicle():
    with Vehicle("udpin") as vehicle, Sender(vehicle.address, gps_input=False) as sender:
        vehicle.next("COMMAND_LONG", lambda ask: ask.param1 == common.MAVLINK_MSG_ID_ATTITUDE)
        vehicle.port.write(b"\xfd\x09noise")
        common.MAVLink(vehicle.port, 2, 1).attitude_send(0, 0, 0, 2, 0, 0, 0)
        while not (yaws := {m.yaw for m in sender.heard if m.get_type() == "ATTITUDE"}):
            vehicle.mav.attitude_send(0, 0, 0, 1, 0, 0, 0)
            vehicle.next("HEARTBEAT")
    assert yaws == {1}
    assert vehicle.counts["GPS_INPUT"] == 0


@pytest.mark.parametrize("kind", ["udpin", "tcpin"])
def test_a_link_that_drops_returns(kind):
    with Vehicle(kind) as first, Sender(first.address) as sender:
        first.next("GPS_INPUT", lambda _: not sender.link.fault)
        first.port.close()
        while not sender.link.fault:
            assert sender.thread.is_alive()
            time.sleep(0.05)
        with Vehicle(kind, first.number) as second:
            assert second.next("GPS_INPUT", lambda _: not sender.link.fault).fix_type == 3
            assert second.counts["COMMAND_LONG"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"autopilot.mavlink": "flight.tlog"}, "HOST:PORT"),
        ({"autopilot.gps_input": True}, "needs a link"),
    ],
)
def test_a_bad_link_is_refused(settings, cause):
    with pytest.raises(CrossviewError, match=cause):
        load_config(None, settings)


def test_the_beacon_carries_a_position_on_until_it_is_stale():
    beacon = Beacon(0.5)
    assert "no estimate" in beacon.at(100)
    beacon.latest = Estimate("", 100, HERE)
    now = beacon.at(100.4)
    assert haversine_m(now.lat_deg, now.lon_deg, HERE.lat_deg, HERE.lon_deg) == pytest.approx(
        2, rel=0.01
    )
    assert now.lat_deg < HERE.lat_deg
    assert now.lon_deg > HERE.lon_deg
    assert now.error_m > HERE.error_m
    assert "stale" in beacon.at(100.6)
    assert "another clock" in beacon.at(99)
    beacon.latest = Estimate("", 100, replace(HERE, velocity=None))
    assert "no velocity" in beacon.at(100)
    beacon.latest = Estimate("", 100, reason="blank image")
    assert beacon.at(100) == "blank image"


def attitude(yaw_deg, pitch_deg=0, roll_deg=0):
    return CODEC.attitude_encode(0, *map(math.radians, (roll_deg, pitch_deg, yaw_deg)), 0, 0, 0)


def camera(reading):
    return astuple(camera_attitude(reading.enu_from_body, Mount()))


@pytest.mark.parametrize(
    ("body_deg", "camera_deg"), [((30, 10, 0), (30, -80, 0)), ((250, 0, 20), (250, -90, 20))]
)
def test_the_airframes_attitude(body_deg, camera_deg):
    assert camera(Telemetry(Config()).read(attitude(*body_deg), 0)) == pytest.approx(camera_deg)


@given(st.sampled_from([(64, 40), (16, 40), (32, 140), (48, 140), (0, 140)]), st.floats(-90, -20))
def test_a_gimbal_replaces_it(case, pitch_deg):
    (flags, heading_deg), telemetry = case, Telemetry(Config())
    telemetry.read(attitude(100, 15, -20), 0)
    turn = Rotation.from_euler("ZY", [40, pitch_deg], degrees=True).as_quat(scalar_first=True)
    status = CODEC.gimbal_device_attitude_status_encode(0, 0, 0, flags, turn, 0, 0, 0, 0)
    assert camera(telemetry.read(status, 0)) == pytest.approx((heading_deg, pitch_deg, 0), abs=1e-6)
    assert telemetry.read(attitude(100), 0) is None


def test_a_rangefinder_is_preferred_while_it_sees_the_ground():
    telemetry = Telemetry(Config())
    fused = CODEC.global_position_int_encode(0, 1, 2, 500_000, 61_500, 3, 4, 5, 0)

    def ranged(distance_cm, orientation=25):
        return CODEC.distance_sensor_encode(0, 10, 10_000, distance_cm, 0, 0, orientation, 0)

    assert astuple(telemetry.read(fused, 0)) == (None, 61.5, None)
    telemetry.read(attitude(0, 0, 60), 0)
    assert telemetry.read(ranged(10_000), 1) is telemetry.read(ranged(8000, 0), 1) is None
    assert telemetry.read(ranged(8000), 1).height_agl_m == pytest.approx(40)
    assert telemetry.read(fused, 1.2) is None
    assert telemetry.read(fused, 2).height_agl_m == 61.5


@pytest.mark.parametrize(
    ("settings", "height_m"),
    [({"height_datum": "sea"}, 500), ({"height_datum": "takeoff", "takeoff": "1,2"}, 61.5)],
)
def test_other_datums_take_no_range(settings, height_m):
    telemetry = Telemetry(load_config(None, settings))
    assert telemetry.read(CODEC.distance_sensor_encode(0, 10, 10_000, 800, 0, 0, 25, 0), 0) is None
    fused = CODEC.global_position_int_encode(0, 1, 2, 500_000, 61_500, 3, 4, 5, 0)
    assert telemetry.read(fused, 0).height_agl_m == height_m


def test_our_own_output_is_no_gnss():
    telemetry = Telemetry(load_config(None, {"autopilot.mavros": True}))
    ours = CODEC.gps2_raw_encode(0, 3, 10**7, 10**7, *[0] * 8)
    real, jammed = (CODEC.gps_raw_int_encode(0, fix, 2 * 10**7, 0, *[0] * 6) for fix in (3, 1))
    assert telemetry.read(ours, 0) is telemetry.read(jammed, 0) is None
    assert telemetry.read(real, 0).gnss_deg == (2, 0)
