"""Each frame alone: accuracy on the real flights, as recorded and with less known.

    python benchmarks/flights.py [TRIAL ...] [--flight NAME]

own       each flight on its own map
heading   with no heading
blank     with no heading and no height
lens      with the field of view 10% too wide
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossview_loc import Camera, Config, Localizer, open_flight
from crossview_loc.evaluation.truth import Truth
from crossview_loc.report.run import save_run

SHARED = Path(__file__).parents[2] / "shared"
FLIGHTS = ("fengyuan", "ariel_120m", "ariel_50m", "seneca", "brighton_beach")
ALONE = Config(each_frame=True)


def changed(frame, trial):
    if trial == "lens":
        camera = frame.camera
        hfov_deg = 2 * math.degrees(math.atan(camera.width_px / 2 / camera.fx_px))
        return replace(
            frame, camera=Camera.from_hfov(camera.width_px, camera.height_px, 1.1 * hfov_deg)
        )
    if trial in ("heading", "blank"):
        frame = replace(frame, attitude=replace(frame.attitude, heading_deg=None))
    return replace(frame, height_agl_m=math.nan) if trial == "blank" else frame


def fly(folder, trial):
    localizer, truth = Localizer(folder / "map.tif", ALONE), Truth(folder / "truth.csv")
    estimates, times_s, misses_m = [], [], []
    for frame in open_flight(folder):
        started_s = time.perf_counter()
        estimates.append(localizer.locate(changed(frame, trial)))
        times_s.append(time.perf_counter() - started_s)
        if fix := estimates[-1].position:
            places = (fix.lat_deg, fix.lon_deg), truth.at(frame.name, None)
            misses_m.append(
                np.subtract(*(localizer.pack.frame.to_east_north_m(*p) for p in places))
            )
    with tempfile.TemporaryDirectory() as output:
        print(save_run(estimates, Path(output), ALONE, truth))
    about_m = np.median(np.hypot(*(misses_m - np.median(misses_m, axis=0)).T))
    near = (np.hypot(*np.transpose(misses_m)) <= 20).sum()
    print(f"{near} within 20 m; median {about_m:.1f} m about the map's offset")
    print(f"a frame takes {np.median(times_s):.3f} s median, {np.mean(times_s):.3f} s mean")


def main():
    trials = ("own", "heading", "blank", "lens")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trials", nargs="*", choices=trials)
    parser.add_argument("--flight", action="append", choices=FLIGHTS)
    arguments = parser.parse_args()
    for name in arguments.flight or FLIGHTS:
        for trial in arguments.trials or trials:
            print(f"\n{trial}: {name}", flush=True)
            fly(SHARED / "flights" / name, trial)


if __name__ == "__main__":
    main()
