"""Navigation on the real flights, causal and from a cold start, and with things going wrong.

    python benchmarks/navigation.py [TRIAL ...]

own         each flight on its own map
smooth      the same, with later frames too
distractor  on a large map that it never crosses
reversed    with the heading reversed
high, low   with the height 30% out
spliced     with its thirds out of order, and stamps that hide it
leaves      on its own map, less the part east of the flight's middle
"""

import argparse
import time
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from flights import FLIGHTS, SHARED
from holes import HoledPack

from crossview_loc import Localizer, open_flight
from crossview_loc.evaluation.metrics import measure
from crossview_loc.evaluation.track import TrackRow
from crossview_loc.evaluation.truth import Truth
from crossview_loc.maps.cache import open_map

TRIALS = ("own", "smooth", "distractor", "reversed", "high", "low", "spliced", "leaves")


def turned_round(frame):
    heading_deg = frame.attitude.heading_deg
    heading_deg = None if heading_deg is None else heading_deg + 180
    return replace(frame, attitude=replace(frame.attitude, heading_deg=heading_deg))


def spliced(flight):
    third = len(flight) // 3
    parts = (third, 2 * third), (0, third), (2 * third, None)
    times_s = [frame.time_s for frame in flight]
    frames = chain(*(islice(flight, *part) for part in parts))
    return (replace(frame, time_s=time_s) for frame, time_s in zip(frames, times_s, strict=True))


def score(estimates, truth):
    rows = []
    for estimate in estimates:
        fix = estimate.position
        place, error_m = ((fix.lat_deg, fix.lon_deg), fix.error_m) if fix else (None, None)
        name, time_s = estimate.name, estimate.time_s
        rows.append(TrackRow(name, time_s, place, error_m, estimate.status, estimate.reason))
    return measure(rows, truth)


def fly(trial, name, limit=None):
    folder = SHARED / "flights" / name
    frames, truth = open_flight(folder), Truth(folder / "truth.csv")
    pack = open_map(
        (SHARED / "imagery/distractor" if trial == "distractor" else folder) / "map.tif"
    )
    match trial:
        case "reversed":
            frames = map(turned_round, frames)
        case "high" | "low":
            share = 1.3 if trial == "high" else 0.7
            frames = (replace(frame, height_agl_m=share * frame.height_agl_m) for frame in frames)
        case "spliced":
            frames = spliced(frames)
        case "leaves":
            easts_m = [pack.frame.to_east_north_m(*truth.at(f.name, None))[0] for f in frames]
            pack = HoledPack.east_of(pack, np.median(easts_m))
    localizer, frames = Localizer(pack), islice(frames, limit)
    return score(
        localizer.smooth(frames) if trial == "smooth" else map(localizer.locate, frames), truth
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trials", nargs="*", choices=TRIALS)
    for trial in parser.parse_args().trials or TRIALS:
        for name in FLIGHTS:
            if trial == "reversed" and name.startswith("ariel"):  # These record no heading.
                continue
            started_s = time.perf_counter()
            metrics = fly(trial, name)
            print(
                f"\n{trial}: {name}, {time.perf_counter() - started_s:.0f} s\n{metrics}", flush=True
            )


if __name__ == "__main__":
    main()
