"""Real flights and maps in other forms, against the frame folder and GeoTIFF that they come as.

    PYTHONPATH=test python benchmarks/formats.py [video] [photos] [maps] [stream] [report]

video   ariel_120m as H.264 with its subtitles, and --pitch -45
photos  fengyuan as tagged JPEGs
maps    fengyuan, on its map in each form
stream  the time and memory that reading takes, for rendered 1080p of two lengths
report  the size of a report of 100,000 frames, and the time that Chromium takes to open it
"""

import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import synthetic
from flights import SHARED
from map_forms import FORMS
from trials import chosen
from video import held_mb

from crossview_loc import (
    Attitude,
    Config,
    Estimate,
    Frame,
    Localizer,
    build_pack,
    localize,
    open_flight,
)
from crossview_loc.evaluation.track import read_track
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.rendered import RenderedFlight
from crossview_loc.flights.series import Gnss
from crossview_loc.geo.camera import Camera
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.landscape import write_landscape
from crossview_loc.records import Position
from crossview_loc.report.album import Album
from crossview_loc.report.run import save_run

ARIEL, FENGYUAN = SHARED / "flights/ariel_120m", SHARED / "flights/fengyuan"


def compare(name, places, reference):
    apart_m = [haversine_m(*a, *b) for a, b in zip(places, reference, strict=True) if a and b]
    print(
        f"{name}: {sum(map(bool, places))} positions against {sum(map(bool, reference))}, apart by "
        f"{np.median(apart_m):.2f} m at the median and {max(apart_m):.1f} m at worst",
        flush=True,
    )


def against_folder(flight, folder, work, *options):
    command = ["localize", flight, "--map", folder / "map.tif", "-o", work / "other", *options]
    subprocess.run([sys.executable, "-m", "crossview_loc", *command], check=True)
    localize(folder, folder / "map.tif", work / "own")
    tracks = ([row.lat_lon_deg for row in read_track(work / run)] for run in ("other", "own"))
    compare(flight.name, *tracks)


def video(work):
    frames = ((frame.time_s, frame.image) for frame in open_flight(ARIEL))
    shutil.copy(ARIEL / "truth.srt", work / "ariel.SRT")
    against_folder(synthetic.write_video(work / "ariel.MP4", frames), ARIEL, work, "--pitch", "-45")


def photos(work):
    truth = Truth(FENGYUAN / "truth.csv")
    for frame in open_flight(FENGYUAN):
        tags = {
            "RelativeAltitude": frame.height_agl_m,
            "FlightYawDegree": frame.attitude.heading_deg,
        }
        taken = 1.73e9 + frame.time_s, truth.at(frame.name, None)
        path = work / "card" / frame.name
        synthetic.write_photo(path, frame.image, *taken, **tags, **synthetic.gimbal(0, 0))
    against_folder(work / "card", FENGYUAN, work)


def maps(work):
    def places(source, crs=""):
        pack = build_pack(source, work / "map.cvmap", (100, 150), crs=crs)
        fixes = (estimate.position for estimate in map(Localizer(pack).locate, frames))
        return [fix and (fix.lat_deg, fix.lon_deg) for fix in fixes]

    frames = list(open_flight(FENGYUAN))
    reference = places(FENGYUAN / "map.tif")
    for name, form in FORMS.items():
        (work / name).mkdir()
        compare(name, places(*form(FENGYUAN / "map.tif", work / name)), reference)


def stream(work):
    write_landscape(raster := work / "map.tif")
    poses = [Pose(0, step / 2, 100, 0, -90, 0) for step in range(30)]
    images = [one.image for one in RenderedFlight(raster, poses, Camera.from_hfov(1920, 1080, 72))]
    config = Config(hfov_deg=72, height_m=100, pitch_deg=-90)
    for count in (120, 1200):
        shown = enumerate(islice(cycle(images + images[-2:0:-1]), count))
        path = synthetic.write_video(work / f"{count}.mp4", ((n / 30, one) for n, one in shown))
        started_s = time.perf_counter()
        peak_mb = max(held_mb() for _ in open_flight(path, config))
        print(
            f"{count} frames: read in {time.perf_counter() - started_s:.2f} s, in {peak_mb:.0f} MB"
        )
    frames, localizer = list(open_flight(work / "120.mp4", config)), Localizer(raster, config)
    started_s = time.perf_counter()
    located = sum(bool(localizer.locate(frame).position) for frame in frames)
    print(f"120 frames: {located} located in {time.perf_counter() - started_s:.2f} s")


def report(work):
    from playwright.sync_api import sync_playwright

    count, pack, album, gnss = 100_000, open_map(FENGYUAN / "map.tif"), Album(), Gnss("made up")
    real = list(open_flight(FENGYUAN))
    frames = (Frame(one.image, one.camera, time_s=n / 30) for n, one in enumerate(cycle(real)))
    estimates, random = [], np.random.default_rng(0)
    for number, frame in enumerate(album.watch(islice(frames, count))):
        place_m = 200 * np.sin(number / np.array([900, 1300]))
        gnss.add(frame.time_s, *pack.frame.to_lat_lon_deg(*place_m))
        place_deg = pack.frame.to_lat_lon_deg(*place_m + random.normal(0, 3, 2))
        position = Position(*place_deg, 15, [], 120, Attitude(number / 9 % 360, -90, 0))
        estimates.append(Estimate(f"{number:06d}", frame.time_s, position, "", number % 15 > 0))
    started_s = time.perf_counter()
    save_run(estimates, work, Config(), Truth(gnss), pack, album)
    print(f"the run is saved in {time.perf_counter() - started_s:.1f} s")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started_s = time.perf_counter()
        page.goto((work / "report.html").as_uri())
        page.screenshot()
        size_mb = (work / "report.html").stat().st_size / 1e6
        print(f"its report of {size_mb:.1f} MB is drawn in {time.perf_counter() - started_s:.1f} s")


if __name__ == "__main__":
    for trial in chosen(__doc__, video, photos, maps, stream, report, takes_folder=False)[1]:
        with tempfile.TemporaryDirectory() as scratch:
            trial(Path(scratch))
