import csv
import json

import pytest

from crossview_loc import Config, CrossviewError, Estimate, evaluate, load_config
from crossview_loc.evaluation.metrics import measure
from crossview_loc.evaluation.track import read_track
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.series import Gnss
from crossview_loc.report.run import save_run

DEGREE_M = 111_195.08
HEADER = "file,time,lat,lon,error_m,status\n"


def score(tmp_path, track, truth):
    (tmp_path / "track.csv").write_text(HEADER + track)
    (tmp_path / "truth.csv").write_text(truth)
    return evaluate(tmp_path, tmp_path / "truth.csv")


def test_metrics_worked_by_hand(tmp_path):
    misses_m = {"a": 3, "b": 10, "c": 20, "d": 60}
    track = "".join(f"{name},,{10 + m / DEGREE_M},20,15,fix\n" for name, m in misses_m.items())
    truth = "file,lat,lon\n" + "".join(f"{name},10,20\n" for name in "edcba")
    metrics = score(tmp_path, track + "e,,,,,lost\n", truth)
    errors = metrics.errors
    assert (metrics.share_located, errors.wrong_over_50_m, errors.share_within_error_m) == (
        0.8,
        1,
        0.5,
    )
    assert (errors.median_m, errors.p95_m, errors.worst_m) == pytest.approx((15, 54, 60), abs=0.01)


def test_truth_by_time_is_interpolated_but_not_across_gaps(tmp_path):
    truth = "time,lat,lon\n0,1,179.9999\n1,1,-179.9999\n60,2,170\n"
    errors = score(tmp_path, "a,0.5,1,180,9,fix\nb,30,1,180,9,fix\n", truth).errors
    assert (errors.scored, errors.worst_m) == (1, pytest.approx(0, abs=0.01))


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ("file,lat,lon\nz,1,2\n", "shares no file name or time"),
        ("file,lat\na,1\n", "no lon column"),
        ("file,lat,lon\na,120.7,24.2\n", "swapped"),
        ("file,lat,lon\na,0,0\n", "no usable position"),
        ("file,lat,lon\na,1,2\na,1,3\n", "second position"),
    ],
)
def test_unusable_truth_is_refused(tmp_path, truth, cause):
    with pytest.raises(CrossviewError, match=cause):
        score(tmp_path, "a,,1,2,9,fix\n", truth)


def test_a_run_saves_its_four_files(folder_run, folder_track, rendered):
    assert (folder_run / "track.csv").read_text().startswith(HEADER.strip())
    points = json.loads((folder_run / "track.geojson").read_text())["features"]
    for point, (lat_deg, lon_deg) in zip(points, rendered.truth(), strict=True):
        assert point["geometry"]["coordinates"] == pytest.approx([lon_deg, lat_deg], abs=5e-5)
    assert json.loads((folder_run / "metrics.json").read_text())["errors"]["scored"] == 6
    assert load_config(folder_run / "config.yaml") == Config()


def test_file_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.jpg", "@x.jpg", "'quoted'.jpg", 'a,"b";.jpg', "# 1.jpg"]
    save_run([Estimate(name, None, reason="r") for name in names], tmp_path, Config())
    with (tmp_path / "track.csv").open() as file:
        assert not any(row[0].startswith(("=", "@")) for row in csv.reader(file))
    assert [row.name for row in read_track(tmp_path)] == names


def test_a_rerun_replaces_a_result_only_once_it_is_whole(tmp_path):
    def interrupted():
        yield Estimate("second", 0, reason="r")
        raise KeyboardInterrupt

    save_run([Estimate("first", 0, reason="r")], tmp_path, Config())
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        save_run(interrupted(), tmp_path, Config(threads=1))
    assert {path: path.read_bytes() for path in earlier} == earlier
    assert read_track(next(tmp_path.glob("unfinished-*")))[0].name == "second"
    save_run([Estimate("third", 0, reason="r")], tmp_path, Config())
    assert read_track(tmp_path)[0].name == "third"


@pytest.mark.parametrize(
    ("change", "doubt", "is_scored"),
    [
        (lambda lat, lon: (lat, lon), "", True),
        (lambda lat, lon: (lon, lat), "latitude and longitude are swapped", False),
        (lambda lat, lon: (lat + 0.001, lon), "111 m north of the truth: the map is in the", True),
        (lambda lat, lon: (lat + 0.1, lon), "the map lies 11.", True),
    ],
)
def test_what_the_truth_shows_is_named(folder_track, pack, change, doubt, is_scored):
    places = {row.name: change(*row.lat_lon_deg) for row in folder_track}
    metrics = measure(folder_track, Truth(Gnss("a receiver", places)), pack)
    assert doubt in str(metrics)
    assert (bool(metrics.doubt), bool(metrics.errors)) == (bool(doubt), is_scored)


def test_a_track_is_not_truth(folder_run):
    with pytest.raises(CrossviewError, match="own output"):
        evaluate(folder_run, folder_run / "track.csv")
