"""Accuracy on the real flights, and false fixes where there is no right answer.

    python benchmarks/flights.py [own] [distractor] [cut] [--step N]

own         each flight on its own map
distractor  each flight on a large map that it never crosses
cut         each frame on its own map with the ground that it shows cut out
"""

import argparse
import tempfile
import time
from dataclasses import astuple
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from crossview_loc import Config, Localizer, open_flight
from crossview_loc.evaluation.run import save_run
from crossview_loc.evaluation.truth import Truth
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.ground_view import footprint_m
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.pack import MapPack
from crossview_loc.runtime.descriptor import CELL_PX

SHARED = Path(__file__).parents[2] / "shared"
FLIGHTS = ("fengyuan", "ariel_120m", "ariel_50m", "seneca", "brighton_beach")


class HoledPack(MapPack):
    """A pack with no data inside one convex outline."""

    def __init__(self, path, outline_m):
        super().__init__(path)
        self.outline_m = outline_m

    def cells(self, level, column, row, width, height):
        cells = super().cells(level, column, row, width, height)
        grid = level.grid.every(CELL_PX).window(column, row)
        hole = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(
            hole, project(grid.pixel_from_ground, self.outline_m).round().astype(np.int32), 1
        )
        return cells * (hole == 0)[..., None]


def own(folder, frames):
    localizer, started_s = Localizer(folder / "map.tif"), time.perf_counter()
    with tempfile.TemporaryDirectory() as output:
        estimates = map(localizer.locate, frames)
        metrics = save_run(estimates, Path(output), Config(), Truth(folder / "truth.csv"))
    print(f"{metrics}\n{(time.perf_counter() - started_s) / metrics.frames:.2f} s a frame")


def distractor(folder, frames):
    localizer = Localizer(SHARED / "imagery/distractor/map.tif")
    fixed = [localizer.locate(frame).position is not None for frame in frames]
    print(f"{sum(fixed)} false fixes in {len(fixed)} frames")


def cut(folder, frames):
    """The hole is the footprint of the frame's own fix, so only frames with a fix take part."""
    pack = open_map(folder / "map.tif")
    whole, trials, wrong = Localizer(pack), 0, []
    for frame in frames:
        if (right := whole.locate(frame).position) is None:
            continue
        east_north_m = pack.frame.to_east_north_m(right.lat_deg, right.lon_deg)
        pose = Pose(*east_north_m, right.height_agl_m, *astuple(right.attitude))
        outline_m = footprint_m(frame.camera, pose, pixel_m=np.inf)
        trials += 1
        if fix := Localizer(HoledPack(pack.path, outline_m)).locate(frame).position:
            apart_m = haversine_m(fix.lat_deg, fix.lon_deg, right.lat_deg, right.lon_deg)
            wrong.append(f"{frame.name} ({apart_m:.0f} m)")
    print(f"{len(wrong)} false fixes in {trials} frames", *wrong)


def main():
    trials = {trial.__name__: trial for trial in (own, distractor, cut)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trials", nargs="*", choices=trials)
    parser.add_argument("--step", type=int, default=1)
    arguments = parser.parse_args()
    for trial in arguments.trials or trials:
        for name in FLIGHTS:
            print(f"\n{trial}: {name}", flush=True)
            folder = SHARED / "flights" / name
            trials[trial](folder, islice(open_flight(folder), 0, None, arguments.step))


if __name__ == "__main__":
    main()
