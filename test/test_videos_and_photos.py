"""Synthetic videos and photos of a rendered flight, and two real photos."""

import math
import struct
import zlib
from dataclasses import astuple, replace

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, miss_m, needs_shared

from crossview_loc import Attitude, Camera, Config, Localizer, localize, open_flight
from crossview_loc.cli.main import main
from crossview_loc.evaluation.track import read_track
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.rendered import RenderedFlight
from crossview_loc.geo.attitude import enu_from_optical
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.pose import Pose
from crossview_loc.intake import Intake

FOCAL_MM = 24
TIMES_S = 0, 1.25, 2


@pytest.fixture(scope="module")
def oblique(raster):
    poses = [Pose(-40 + 15 * t, -80, 110, 30, -60, 0) for t in TIMES_S]
    flight = RenderedFlight(raster, poses, Camera.centred(1280, 720, 1280 * FOCAL_MM / 34.62))
    frames = [replace(frame, time_s=t) for frame, t in zip(flight, TIMES_S, strict=True)]
    return frames, flight.truth()


def timed(frames):
    return [(frame.time_s, frame.image) for frame in frames]


@pytest.mark.parametrize("is_embedded", [False, True])
def test_a_video_with_subtitles_is_located_and_scored(oblique, pack, tmp_path, is_embedded):
    cues = [synthetic.cue(frame, place, FOCAL_MM) for frame, place in zip(*oblique, strict=True)]
    video = tmp_path / ("a: b.mkv" if is_embedded else "DJI_1.MP4")
    synthetic.write_video(video, timed(oblique[0]), cues * is_embedded)
    if not is_embedded:
        synthetic.write_srt(tmp_path / "dji_1.SRT", cues)
    frames = list(open_flight(video))
    assert [frame.time_s for frame in frames] == pytest.approx(TIMES_S)
    assert (frames[1].height_agl_m, frames[1].attitude) == (110, Attitude(30, -60, 0))
    metrics = localize(video, pack.path, tmp_path / "out")
    assert metrics.truth_source == f"GNSS in {'a: b.mkv' if is_embedded else 'dji_1.SRT'}"
    assert (metrics.errors.scored, metrics.errors.worst_m < 3) == (3, True)


def test_false_gnss_changes_no_position(oblique, pack, tmp_path):
    video, tracks = synthetic.write_video(tmp_path / "a.mp4", timed(oblique[0][:1])), []
    for place in (oblique[1][0], (10, 20)):
        synthetic.write_srt(tmp_path / "a.srt", [synthetic.cue(oblique[0][0], place, FOCAL_MM)])
        doubt = localize(video, pack.path, tmp_path).doubt
        tracks.append(read_track(tmp_path))
    assert tracks[0] == tracks[1]
    assert "km from the truth" in doubt


def test_a_plain_video_needs_only_its_field_of_view(oblique, pack, tmp_path, refusal):
    turned = [(time_s, np.rot90(image, -1).copy()) for time_s, image in timed(oblique[0][:2])]
    video = synthetic.write_video(tmp_path / "phone.mov", turned, rotation_deg=90)
    command = ["localize", str(video), "--map", str(pack.path), "-o", str(tmp_path)]
    assert "give --hfov or --calibration" in refusal(*command)
    assert "pitch_deg is 60" in refusal(*command, "--hfov", 71.6, "--pitch", 60)
    (tmp_path / "camera.yaml").write_text(
        "cam0: {camera_model: pinhole, intrinsics: [887.3, 887.3, 639.5, 359.5], "
        "resolution: [1280, 720], distortion_model: radtan, distortion_coeffs: [0, 0, 0, 0]}"
    )
    known = ["--calibration", str(tmp_path / "camera.yaml"), "--pitch", "-60", "--height", "110"]
    for options in (["--hfov", "71.6"], known):
        assert main([*command, *options]) == 0
        rows = zip(read_track(tmp_path), oblique[1][:2], strict=True)
        assert max(haversine_m(*row.lat_lon_deg, *place) for row, place in rows) < 4


def test_settings_fill_in_only_what_is_not_recorded(frames):
    intake = Intake(Config(pitch_deg=-45, height_m=77))
    assert intake.admit(frames[0]).attitude == frames[0].attitude
    assert intake.admit(frames[0]).height_agl_m == frames[0].height_agl_m
    blank = intake.admit(replace(frames[0], height_agl_m=math.nan, attitude=Attitude(5)))
    assert (blank.height_agl_m, blank.attitude) == (77, Attitude(5, -45, 0))


def test_a_damaged_video(frames, tmp_path, pack, refusal):
    images = [(n / 30, frames[0].image[n : n + 240, :320].copy()) for n in range(60)]
    data = (video := synthetic.write_video(tmp_path / "a.mkv", images)).read_bytes()
    video.write_bytes(data[: len(data) * 9 // 10])
    assert 1 <= len(list(open_flight(video, Config(hfov_deg=70)))) < 60
    video.write_bytes(b"not a video" * 99)
    assert "cannot read" in refusal("localize", video, "--map", pack.path, "-o", tmp_path)


def test_a_card_of_photos(oblique, pack, tmp_path):
    frames, places = oblique
    card = tmp_path / "card"
    tags = {"RelativeAltitude": "+110.0", **synthetic.gimbal(30, -60)}
    # As it was taken; turned by its tag in a viewer; and stored on its side with a tag to right it.
    for name, number, image, orientation in (
        ("101/c.jpg", 0, frames[0].image, 1),
        ("100/b.JPG", 1, frames[1].image, 6),
        ("100/a.jpg", 2, np.rot90(frames[2].image), 6),
    ):
        arguments = 1.8e9 + 60 * number, places[number], FOCAL_MM, orientation
        synthetic.write_photo(card / "DCIM" / name, image, *arguments, **tags)
    (card / "DCIM/100/._a.jpg").write_text("A Mac's")
    (card / "DCIM/100/broken.jpg").write_text("Not a photo")
    metrics = localize(card, pack.path, tmp_path / "out")
    names = [row.name for row in read_track(tmp_path / "out") if row.lat_lon_deg]
    assert names == ["DCIM/101/c.jpg", "DCIM/100/b.JPG", "DCIM/100/a.jpg"]
    assert metrics.lost_reasons == {"corrupt image": 1}
    assert (metrics.truth_source, metrics.errors.worst_m < 3) == ("the photos' GNSS tags", True)


def test_dewarp_data_of_a_photo_that_was_reduced(raster, pack, tmp_path):
    distortion = (-0.25, 0.1, 0.001, -0.002, -0.02)
    camera = Camera(4800, 3600, 3300, 3310, 2399.5 + 40, 1799.5 - 24, distortion)
    flight = RenderedFlight(raster, [Pose(20, 30, 130, 200, -90, 0)], camera.resized(800, 600))
    dewarp = "2020-06-01;3300,3310,40,-24," + ",".join(map(str, distortion))
    tags = {"DewarpData": dewarp, "CalibratedOpticalCenterX": 2400, "RelativeAltitude": 130}
    photo = synthetic.write_photo(tmp_path / "a.jpg", next(iter(flight)).image, **tags)
    (frame,) = open_flight(photo)
    assert frame.camera == flight.camera
    assert miss_m(Localizer(pack).locate(frame), flight.truth()[0]) < 3


def test_a_gimbal_that_writes_zeros_has_no_pitch(frames, tmp_path):
    tags = synthetic.gimbal(0, 0) | {"FlightYawDegree": "-100.0"}
    flight = open_flight(
        synthetic.write_photo(tmp_path / "a.jpg", frames[0].image, 0, (0, 0), **tags)
    )
    assert next(iter(flight)).attitude == Attitude(260, None, 0)
    assert Truth.of(flight) is None


def test_broken_tags_never_raise(tmp_path):
    photo, random = tmp_path / "a.jpg", np.random.default_rng(0)
    synthetic.write_photo(photo, np.zeros((64, 96, 3), np.uint8), 1.8e9, (10, 20))
    whole = np.fromfile(photo, np.uint8)
    for _ in range(150):
        broken = whole.copy()
        broken[random.integers(38, whole.tobytes().index(b"http") - 4, 8)] = random.integers(
            0, 256, 8
        )
        broken.tofile(photo)
        (frame,) = open_flight(photo, Config(hfov_deg=70))
        assert frame.image.size == 64 * 96 * 3


def test_a_huge_image_is_refused_from_its_header(tmp_path, pack, refusal):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 13_000, 12_000, 8, 2, 0, 0, 0))
    (photo := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    assert "over 150 megapixels" in refusal("localize", photo, "--map", pack.path, "-o", tmp_path)


@given(st.integers(1, 3), st.floats(0, 359), st.floats(-100, -30), st.floats(-20, 20))
def test_a_turned_picture_sees_the_same_rays(turns, heading_deg, pitch_deg, roll_deg):
    camera = Camera(400, 300, 310, 300, 190, 160, (-0.1, 0.02, 0.004, -0.007, 0))
    attitude, marks = Attitude(heading_deg, pitch_deg, roll_deg), np.zeros((300, 400))
    marks[40, 330] = 1

    def ray(camera, attitude, marks):
        (inside,) = camera.rays(np.argwhere(marks)[:, ::-1].astype(float))
        return enu_from_optical(*astuple(attitude)) @ (*inside, 1)

    turned = ray(camera.turned(turns), attitude.turned(turns), np.rot90(marks, -turns))
    assert turned == pytest.approx(ray(camera, attitude, marks), abs=1e-5)


def test_a_gimbal_past_its_lock_points_the_same_way():
    flipped = Attitude.from_gimbal(-150, -90, 180)
    assert astuple(flipped) == pytest.approx((30, -90, 0), abs=1e-6)


@needs_shared
def test_real_dji_photos():
    flight = open_flight(SHARED / "samples/dji_photo")
    _, frame = flight
    assert (frame.name, frame.time_s, frame.full_size_px) == (
        "DJI_0025.JPG",
        1466699570,
        (4000, 2250),
    )
    assert (frame.height_agl_m, frame.attitude) == (40, Attitude(228, -89.9, 0))
    hfov_deg = 2 * math.degrees(math.atan(frame.camera.width_px / 2 / frame.camera.fx_px))
    assert hfov_deg == pytest.approx(81.7, abs=0.1)
    assert Truth.of(flight).at(frame.name, None) == pytest.approx(
        (46.8427739, -91.9938259), abs=1e-7
    )
