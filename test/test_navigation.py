"""Navigation over whole rendered flights."""

import math
import pickle
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
import rasterio
from holes import HoledPack
from support import Messages, miss_m
from video import as_measured, blacked_out, circuit, drawn_away_m, drift_share, misses_m

from crossview_loc import Attitude, Config, Localizer, build_pack, load_config, open_flight
from crossview_loc.cli.main import main
from crossview_loc.evaluation.track import read_track
from crossview_loc.geo.pose import Pose
from crossview_loc.intake import Intake
from crossview_loc.navigation.navigator import Navigator
from crossview_loc.records import BadFrame, Proposal, Window
from crossview_loc.rerank import gate
from crossview_loc.rerank.base import Reranker
from crossview_loc.stages import make_reranker, make_retriever, propose


@pytest.fixture(scope="module")
def flight(raster):
    """Over half a circuit, at 10 Hz: from the west, by the north, to the east and beyond."""
    return circuit(raster, 40)


@pytest.fixture(scope="module")
def video(flight):
    return list(as_measured(flight))


@pytest.fixture(scope="module")
def truth(flight):
    return flight.truth()


@pytest.fixture(scope="module")
def flown(pack, video):
    localizer = Localizer(pack)
    return list(map(localizer.locate, video)), localizer.navigator


def fly(pack, frames, **settings):
    names = {name.replace("__", "."): value for name, value in settings.items()}
    return list(map(Localizer(pack, load_config(None, names)).locate, frames))


def assert_honest(estimates, truth):
    stated_m = [e.position.error_m if e.position else np.inf for e in estimates]
    assert not (misses_m(estimates, truth) > np.minimum(stated_m, 50)).any()


def restamped(frames, rate_hz=10):
    return [replace(frame, time_s=number / rate_hz) for number, frame in enumerate(frames)]


def test_every_frame_has_a_position_and_a_velocity(flown, flight, truth):
    estimates, _ = flown
    assert [estimate.status for estimate in estimates[:6]] == ["fix", *["tracked"] * 4, "fix"]
    assert misses_m(estimates, truth).max() < 3
    true_m_s = np.gradient([pose.state[:2] for pose in flight.poses], 0.1, axis=0)[2:]
    given = np.array([astuple(estimate.position.velocity) for estimate in estimates[2:]])
    wrong_m_s = np.hypot(*(given[:, :2] - true_m_s).T)
    assert (wrong_m_s < 2.45 * given[:, 2]).mean() > 0.95
    assert wrong_m_s.max() < 2
    assert np.median(given[:, 2]) < 1


@pytest.mark.parametrize(("share", "back_s"), [(1, 99), (1, 3), (2.5, 3)])
def test_it_is_tracked_with_no_height(pack, raster, share, back_s):
    """The height that the images carry starts at 100 m, and the true one may come back."""
    flight = circuit(raster, 6)
    flight = replace(
        flight, poses=[replace(p, height_agl_m=share * p.height_agl_m) for p in flight.poses]
    )
    frames = [f if f.time_s >= back_s else replace(f, height_agl_m=math.nan) for f in flight]
    estimates = fly(pack, frames)
    assert misses_m(estimates, flight.truth()).max() < 3 * share
    for number in (28, -1):
        fix = estimates[number].position
        assert fix.height_agl_m == pytest.approx(flight.poses[number].height_agl_m, rel=0.03)
        assert math.hypot(*astuple(fix.velocity)[:2]) == pytest.approx(15, abs=1.5 * share)


def test_the_maps_own_error_never_averages_away(flown):
    assert 12 < min(estimate.position.error_m for estimate in flown[0]) < 20


def test_it_learns_what_is_steady(flown):
    learnt = flown[1].calibration.learnt
    assert learnt["heading_offset_deg"] == pytest.approx(-8, abs=1)
    assert learnt["height_scale"] == pytest.approx(1 / 1.1, abs=0.02)


def test_a_camera_mounted_askew_is_learnt(pack, video, truth):
    def askew(known):
        return replace(known, pitch_deg=known.pitch_deg + 8)

    localizer = Localizer(pack)
    frames = [replace(frame, attitude=askew(frame.attitude)) for frame in video[:200]]
    errors_m = misses_m(list(map(localizer.locate, frames)), truth[:200])
    assert localizer.navigator.calibration.learnt["pitch_offset_deg"] == pytest.approx(-8, abs=2)
    assert errors_m[-1] < 3


def test_with_no_fixes_it_drifts_little_and_owns_up(pack, video, truth):
    share, estimates = drift_share(pack, video, truth)
    assert share < 0.02
    stated_m = [estimate.position.error_m for estimate in estimates[::50]]
    assert stated_m == sorted(stated_m)
    assert stated_m[-1] > 50


@pytest.mark.parametrize("attitude", [None, Attitude()], ids=["known", "unknown"])
def test_an_oblique_camera_is_followed(pack, raster, attitude):
    flight = circuit(raster, 12, pitch_deg=-45)
    frames = [replace(f, attitude=attitude or f.attitude) for f in flight]
    estimates = fly(pack, frames, navigation__match_period_s=900, accuracy__max_error_m=500)
    errors_m = misses_m(estimates, flight.truth())
    assert errors_m.max() < errors_m[0] + 0.02 * 180


def test_frames_far_apart_are_linked_by_descriptors(pack, video, truth):
    estimates = fly(pack, video[:100:20], navigation__match_period_s=900)
    assert [estimate.status for estimate in estimates] == ["fix", *["tracked"] * 4]
    assert misses_m(estimates, truth[:100:20]).max() < 5


def test_stills_that_do_not_overlap_get_their_own_fixes(folder_track):
    assert [row.status for row in folder_track] == ["fix"] * 6


def test_a_row_owes_nothing_to_later_frames(pack, video, flown):
    assert fly(pack, video[:23]) == flown[0][:23]


def test_late_fixes_are_fused_at_their_own_time(pack, video, truth):
    config = Config()
    navigator = Navigator(pack.frame, config)
    retriever, reranker = make_retriever(pack, config), make_reranker(pack, config)
    estimates, due = [], {}
    for number, frame in enumerate(video[:120]):
        if query := navigator.follow(frame):
            due[number + 15] = reranker.judge(query, propose(retriever, query))
        if number in due:
            navigator.fuse(due[number])
        estimates.append(navigator.estimate)
    # Fused as if it were new, each would be 22 m behind.
    assert [estimate.status for estimate in estimates] == ["lost"] * 15 + ["tracked"] * 105
    assert misses_m(estimates[15:], truth[15:120]).max() < 4
    assert len(due) == 8


def test_a_blackout_is_lost_and_then_searched(pack, video, truth):
    estimates = fly(pack, blacked_out(video[:200], 3, 16))
    assert {estimate.reason for estimate in estimates[30:160]} == {"blank image"}
    assert misses_m(estimates[160:], truth[160:200]).max() < 3


def test_a_bad_frame_costs_only_itself(pack, video):
    frames = [*video[:7], BadFrame("torn", 0.7, "corrupt image"), *video[8:10]]
    assert [e.status for e in fly(pack, frames)[6:]] == ["tracked", "lost", "tracked", "tracked"]


def test_a_frozen_picture_is_no_hover(pack, video):
    stuck = [replace(frame, image=video[20].image) for frame in video[20:60]]
    estimates = fly(pack, [*video[:20], *stuck, *video[60:70]])
    assert {estimate.reason for estimate in estimates[25:60]} == {"the picture is frozen"}
    assert estimates[-1].position


def test_a_jump_is_held_until_new_ground_confirms_it(pack, video, truth):
    estimates = fly(pack, restamped([*video[:30], *video[300:360]]))
    assert_honest(estimates, [*truth[:30], *truth[300:360]])
    assert not any(estimate.position for estimate in estimates[30:40])
    assert "held until it is confirmed" in estimates[39].reason
    assert all(estimate.position for estimate in estimates[75:])


def test_one_frame_of_another_place_is_not_believed(pack, video, truth):
    frames = restamped([*video[:10], video[300], *video[11:30]])
    estimates = fly(pack, frames)
    assert_honest(estimates, truth[:30])
    assert estimates[10].status == "lost"
    assert estimates[20].position


def test_leaving_the_map_and_coming_back(pack, video, truth):
    there_and_back = [*range(0, 400, 2), *range(396, 0, -2)]
    frames = restamped([video[number] for number in there_and_back], 5)
    estimates = fly(HoledPack.east_of(pack, -80), frames, navigation__match_period_s=2)
    assert_honest(estimates, [truth[number] for number in there_and_back])
    statuses = [estimate.status for estimate in estimates]
    assert set(statuses[170:280]) == {"lost"}
    assert "lost" not in statuses[:80] + statuses[-40:]


@pytest.fixture
def timid(monkeypatch, pack, video):
    """A gate that no frame passes alone, as over farmland."""
    frame, config = Intake().admit(video[0]), Config()
    found = make_retriever(pack, config).retrieve(frame)
    evidence = make_reranker(pack, config).register(frame, found)[0].fix.evidence
    monkeypatch.setattr(gate, "_NEEDED", 2 * evidence)
    monkeypatch.setattr("crossview_loc.records.Registration.is_enough", False)
    monkeypatch.setattr(Reranker, "_confirmed", lambda _, __, registration, ___: registration)


def test_weak_matches_add_up_over_new_ground(timid, pack, video, truth):
    estimates = fly(pack, video[::10])
    first = next(number for number, estimate in enumerate(estimates) if estimate.position)
    assert 5 < first < 30
    assert misses_m(estimates[first:], truth[::10][first:]).max() < 3


def test_hovering_adds_no_evidence(timid, pack, video):
    swaying = restamped([video[number % 3] for number in range(20)], 1)
    assert {estimate.status for estimate in fly(pack, swaying)} == {"lost"}


def test_twins_stay_rivals_until_the_ground_differs(raster, video, truth, tmp_path):
    with (
        rasterio.open(raster) as source,
        rasterio.open(tmp_path / "m.tif", "w", **source.profile) as out,
    ):
        bands = source.read()
        bands[:, 1000:1600, 1000:1600] = bands[:, 400:1000, 120:720]
        out.write(bands)
    twins = build_pack(tmp_path / "m.tif", tmp_path / "m.cvmap", (90, 130))
    estimates = fly(twins, video[:200:10])
    assert "two places" in estimates[1].reason
    assert estimates[-1].position
    assert_honest(estimates, truth[:200:10])

    lat_deg, lon_deg = truth[0]
    hinted = fly(
        twins, video[:1], navigation__start=f"{lat_deg},{lon_deg}", navigation__start_radius_m=50
    )
    assert miss_m(hinted[0], truth[0]) < 3


@pytest.mark.parametrize("east_m", [250, 90_000])
def test_a_wrong_hint_costs_one_search_at_most(pack, video, truth, east_m):
    localizer = Localizer(pack)
    localizer.navigator.reset(Window(east_m, -200, 20))
    estimates = list(map(localizer.locate, video[:8]))
    assert_honest(estimates, truth[:8])
    assert estimates[5].position


def test_a_tracked_frame_is_not_searched_for(pack, video, monkeypatch):
    searched = []

    def spy(retriever, query):
        searched.append(query.searches)
        return propose(retriever, query) if query.searches else Proposal([])

    monkeypatch.setattr("crossview_loc.localizer.propose", spy)
    fly(pack, video[:30])
    assert searched == [True] + [False] * 5


def test_smoothing_fills_in_what_came_before_the_first_fix(pack, video, truth):
    holed, backwards = HoledPack.east_of(pack, -80), restamped(video[200:60:-2], 5)
    causal, smooth = fly(holed, backwards), list(Localizer(holed).smooth(backwards))
    assert [estimate.name for estimate in smooth] == [frame.name for frame in backwards]
    assert causal[5].status == "lost"
    assert smooth[5].status == "tracked"
    assert_honest(smooth, truth[200:60:-2])
    assert all(
        after.position.error_m <= before.position.error_m + 0.5
        for before, after in zip(causal, smooth, strict=True)
        if before.position
    )


def test_an_outside_odometry_carries_a_blackout(pack, flight, video, truth, tmp_path):
    ros, records = Messages(), []
    for frame, pose in zip(blacked_out(video[:70], 2, 6), flight.poses, strict=False):
        # Its own frame is turned by a right angle, and starts elsewhere.
        drifting = Pose(pose.north_m + 40, -pose.east_m, 7, pose.heading_deg + 90, -90, 0)
        records += [
            *ros.flight([frame]),
            ("/vio", frame.time_s + 0.03, ros.odometry(frame.time_s, drifting)),
        ]
    bag = ros.write(tmp_path / "bag", records)
    config = load_config(None, {"topics.odometry": "/vio"})
    estimates = fly(pack, open_flight(bag, config))
    assert {estimate.status for estimate in estimates[20:60]} == {"tracked"}
    assert misses_m(estimates, truth[:70]).max() < 3
    assert fly(pack, open_flight(bag))[30].status == "lost"


@pytest.mark.parametrize("bearing_deg", [0, 130, 250])
def test_a_gnss_drawn_away_is_flagged(flown, truth, pack, bearing_deg):
    assert 15 < drawn_away_m(flown[0], truth, pack, bearing_deg) < 40


def test_an_honest_gnss_is_not(flown, truth, pack):
    assert drawn_away_m(flown[0], truth, pack, 0, start_s=math.inf) == math.inf


def test_nothing_is_kept_per_frame(pack, video):
    def size(navigator):
        kept = vars(navigator.reckoning) | {"_images": None, "_fresh": None}
        return len(pickle.dumps([kept, navigator.calibration, navigator._places, navigator._asked]))

    localizer, sizes = Localizer(pack, load_config(None, {"navigation.match_period_s": 2})), []
    for frame in restamped([*video[:200], *video[198:0:-1]] * 2):
        localizer.locate(frame)
        sizes.append(size(localizer.navigator))
    assert max(sizes[600:]) <= 1.1 * max(sizes[:450])


def test_moving_water_gives_no_track(pack, video):
    random = np.random.default_rng(0)

    def water():
        ripples = random.normal(110, 14, (90, 80, 3)).clip(0, 255).astype(np.uint8)
        return cv2.resize(ripples, (640, 360))

    estimates = fly(pack, [*video[:10], *(replace(f, image=water()) for f in video[10:30])])
    assert {estimate.status for estimate in estimates[10:]} == {"lost"}


def test_the_commands_modes(pack, raster, tmp_path, refusal):
    (flight := circuit(raster, 1)).save(tmp_path / "flight")
    run = [
        "localize",
        str(tmp_path / "flight"),
        "--map",
        str(pack.path),
        "-o",
        str(tmp_path / "run"),
    ]

    def statuses(*options):
        assert main([*run, *options]) == 0
        return {row.status for row in read_track(tmp_path / "run")}

    assert statuses("--each-frame") == {"fix"}
    assert statuses("--smooth", "--start", *map(str, flight.truth()[0])) == {"fix", "tracked"}
    assert "latitude, then longitude" in refusal(*run, "--start", "120.7,24.2")
    assert "comes from GNSS" in refusal(*run, "--set=topics.odometry=/mavros/local_position/odom")
    assert "comes from GNSS" in refusal(*run, "--set=topics.odometry=/uav1/crossview/odometry")
