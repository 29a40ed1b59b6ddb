"""The report in a real browser, and the exports."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from crossview_loc import Attitude, Config, Estimate, Frame, localize
from crossview_loc.evaluation.track import read_track
from crossview_loc.records import Position
from crossview_loc.report.album import MAX_PICTURES, Album
from crossview_loc.report.run import save_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAMES = ["<script>alert(1)</script>$data.jpg", '=1+"<img src=x onerror=alert(1)>&amp;\x07.jpg']


@pytest.fixture(scope="module")
def run(folder, pack, tmp_path_factory):
    """Its first two frames have awkward names, and its third is lost."""
    flight = shutil.copytree(folder, tmp_path_factory.mktemp("awkward") / "flight")
    for number, name in enumerate(NAMES):
        (flight / "frames" / name).parent.mkdir(exist_ok=True)
        (flight / f"frames/000{number}.jpg").rename(flight / "frames" / name)
        for table in flight.glob("*.csv"):
            quoted = '"' + name.replace('"', '""') + '"'
            table.write_text(table.read_text().replace(f"000{number}.jpg", quoted))
    (flight / "frames/0002.jpg").write_text("spoilt")
    localize(flight, pack.path, flight.parent)
    return flight.parent


@pytest.fixture(scope="module")
def visit():
    """Opens a report. Anything that it logs, throws, asks for or alerts fails the test."""
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def opened(folder):
            page, faults = browser.new_page(offline=True), []
            for event in ("console", "pageerror", "dialog", "request"):
                page.on(event, faults.append)
            page.goto(address := (folder / "report.html").as_uri())
            faults[:] = [one for one in faults if getattr(one, "url", "") != address]
            return page, faults

        yield opened


def test_the_report_shows_each_frame_as_text(run, visit):
    page, faults = visit(run)
    assert "truth             truth.csv" in page.inner_text("#summary")
    for name in NAMES:
        assert page.text_content("#name") == name
        assert "m from the truth" in page.inner_text("#facts")
        page.click("#next")
    assert page.inner_text("#facts").endswith("corrupt image")
    x, y = page.evaluate("projection()(data.found[4])")[:2]
    page.mouse.click(x, y)
    assert page.inner_text("#name") == "0004.jpg"
    assert "beside the map" in page.inner_text("#caption")
    assert page.evaluate("element('picture').decode().then(() => element('picture').naturalWidth)")
    colour = page.evaluate(
        "([x, y]) => [...element('map').getContext('2d').getImageData(x, y, 1, 1).data]",
        page.evaluate("projection()(data.truth[2])")[:2],
    )
    assert colour == [0xFF, 0x5C, 0x7A, 0xFF]
    page.click("#chart", position={"x": 44, "y": 50})
    assert page.text_content("#name") == NAMES[0]
    assert not faults


def test_a_report_of_nothing_located(tmp_path, visit):
    save_run([Estimate("a", None, reason="blank image")], tmp_path, Config())
    page, faults = visit(tmp_path)
    page.click("#map")
    assert (page.inner_text("#facts"), faults) == ("lost · blank image", [])


def test_a_long_flight_keeps_its_report_small(pack, frames, tmp_path, visit):
    album, count = Album(), 20_000
    tiny = Frame(frames[0].image[:64, :64], frames[0].camera.resized(64, 64))
    assert sum(1 for _ in album.watch(replace(tiny, time_s=n / 30) for n in range(count))) == count
    assert MAX_PICTURES / 2 <= len(album.snapshots) <= MAX_PICTURES
    assert np.diff([*album.snapshots, count]).max() < 3 * count / MAX_PICTURES
    place = Position(*pack.frame.to_lat_lon_deg(0, 0), 14.5, [], 100, Attitude(0, -90, 0))
    estimates = (Estimate(f"{n:06d}", n / 30, place) for n in range(count))
    save_run(estimates, tmp_path, Config(), None, pack)
    assert (tmp_path / "report.html").stat().st_size < 100 * count + 1e6
    page, faults = visit(tmp_path)
    page.fill("#slider", str(count - 1))
    assert (page.inner_text("#name"), faults) == ("019999", [])


def test_exports_agree_and_keep_names_as_text(run, pack):
    located = [row for row in read_track(run) if row.lat_lon_deg]
    assert [row.name for row in located[:2]] == NAMES
    assert "\n\"'=1+" in (run / "track.csv").read_text()
    features = json.loads((run / "track.geojson").read_text())["features"]
    assert [feature["properties"]["file"] for feature in features[:2]] == NAMES
    gpx, kml = (ElementTree.parse(run / f"track.{kind}") for kind in ("gpx", "kml"))
    for tree in (gpx, kml):
        names = [name.text for name in tree.iterfind(".//{*}name")]
        assert names[:2] == [name.replace("\x07", "\ufffd") for name in NAMES]
    assert [len(segment) for segment in gpx.iterfind(".//{*}trkseg")] == [2, 3]
    lat_deg, lon_deg = located[-1].lat_lon_deg
    assert gpx.findall(".//{*}trkpt")[-1].attrib == {
        "lat": f"{lat_deg:.8f}",
        "lon": f"{lon_deg:.8f}",
    }
    assert kml.findall(".//{*}coordinates")[-1].text == f"{lon_deg:.8f},{lat_deg:.8f}"
    track, truth = (np.loadtxt(run / f"{name}.tum") for name in ("track", "truth"))
    assert track[-1, :3] == pytest.approx((5, *pack.frame.to_east_north_m(lat_deg, lon_deg)))
    assert np.abs(track[-1] - truth[-1]).max() < 4
    assert np.linalg.norm(track[:, 4:], axis=1) == pytest.approx(1, abs=1e-5)
