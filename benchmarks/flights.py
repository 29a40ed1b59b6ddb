"""Each frame alone: accuracy on the real flights, and false fixes where there is no right answer.

    python benchmarks/flights.py [own] [distractor] [cut] [--step N]

own         each flight on its own map
distractor  each flight on a large map that it never crosses
cut         each frame on its own map with the ground that it shows cut out
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

from holes import HoledPack

from crossview_loc import Config, Localizer, open_flight
from crossview_loc.evaluation.run import save_run
from crossview_loc.evaluation.truth import Truth
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.maps.cache import open_map

SHARED = Path(__file__).parents[2] / "shared"
FLIGHTS = ("fengyuan", "ariel_120m", "ariel_50m", "seneca", "brighton_beach")
ALONE = Config(each_frame=True)


def own(folder, frames):
    localizer, started_s = Localizer(folder / "map.tif", ALONE), time.perf_counter()
    with tempfile.TemporaryDirectory() as output:
        estimates = map(localizer.locate, frames)
        metrics = save_run(estimates, Path(output), ALONE, Truth(folder / "truth.csv"))
    print(f"{metrics}\n{(time.perf_counter() - started_s) / metrics.frames:.2f} s a frame")


def distractor(folder, frames):
    localizer = Localizer(SHARED / "imagery/distractor/map.tif", ALONE)
    fixed = [localizer.locate(frame).position is not None for frame in frames]
    print(f"{sum(fixed)} false fixes in {len(fixed)} frames")


def cut(folder, frames):
    """The hole is the footprint of the frame's own fix, so only frames with a fix take part."""
    pack = open_map(folder / "map.tif")
    whole, trials, wrong = Localizer(pack, ALONE), 0, []
    for frame in frames:
        if (right := whole.locate(frame).position) is None:
            continue
        trials += 1
        if fix := Localizer(HoledPack.under(pack, frame, right), ALONE).locate(frame).position:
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
