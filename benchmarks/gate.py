"""False fixes, over pairs of a real frame and a map that does not contain it.

    python benchmarks/gate.py [cut] [mirrored] [others]

cut       its own map, less the ground that it shows
          Every fourth frame is also tried `blank`, with no heading and no height
mirrored  the frame mirrored, on its own map, which does contain it if the ground is symmetric
others    the other sites' maps, three maps of Californian towns, and the distractor

A pair that is refused before any search is not counted. Then each site is left out: the gate
is set 10% above the other sites' worst false match, mirrored ones aside, and judged on that site.
"""

import argparse
import math
import os
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

from flights import FLIGHTS, SHARED
from holes import HoledPack
from large import blocks, save
from scipy.stats import beta

from crossview_loc import Config, Localizer, open_flight
from crossview_loc.intake import Intake
from crossview_loc.maps.cache import open_map
from crossview_loc.records import Query
from crossview_loc.rerank import gate
from crossview_loc.stages import make_reranker, make_retriever, propose

ONE_CORE = Config(threads=1)


def site(name):
    return name.partition("_")[0]


def judged(retriever, reranker, frame):
    """The best evidence over what it needs, and whether no twin stands against it."""
    query = Query(Intake().admit(frame), [])
    if (proposal := propose(retriever, query)).reason:
        return None
    found = reranker.judge(query, proposal).registrations
    if best := max((r for r in found if r.can_win), key=lambda r: r.fix.evidence, default=None):
        return best.fix.evidence / best.needed_evidence * (not gate.has_twin(best, found))
    return 0.0


def run(job):
    trial, name, path = job
    pack, frames = open_map(path), open_flight(SHARED / "flights" / name)
    results = []
    if trial == "cut":
        estimates = Localizer(pack, ONE_CORE).smooth(frames)
        for number, (frame, estimate) in enumerate(zip(frames, estimates, strict=True)):
            if estimate.position:
                holed = HoledPack.under(pack, frame, estimate.position)
                stages = make_retriever(holed, ONE_CORE), make_reranker(holed, ONE_CORE)
                unknown = replace(frame.attitude, heading_deg=None)
                blank = replace(frame, height_agl_m=math.nan, attitude=unknown)
                results.append(("cut", judged(*stages, frame)))
                if number % 4 == 0:
                    results.append(("blank", judged(*stages, blank)))
    else:
        stages = make_retriever(pack, ONE_CORE), make_reranker(pack, ONE_CORE)
        for frame in frames:
            image = frame.image[:, ::-1].copy() if trial == "mirrored" else frame.image
            results.append((trial, judged(*stages, replace(frame, image=image))))
    print(trial, name, Path(path).parts[-2:], f"{max(r or 0 for _, r in results):.2f}", flush=True)
    return [(kind, name, ratio) for kind, ratio in results if ratio is not None]


def report(results):
    false = [result for result in results if result[0] not in ("own", "mirrored")]
    by_trial = defaultdict(list)
    for trial, _, ratio in false:
        by_trial[trial].append(ratio)
        by_trial["all but mirrored"].append(ratio)
    if mirrored := [ratio for trial, _, ratio in results if trial == "mirrored"]:
        by_trial["mirrored"] = mirrored
    for trial, ratios in by_trial.items():
        wrong = sum(ratio >= 1 for ratio in ratios)
        bound = beta.ppf(0.95, wrong + 1, len(ratios) - wrong)
        print(f"{trial}: {wrong} false fixes in {len(ratios)}, under {bound:.2%} at 95%;", end=" ")
        print(f"the worst has {max(ratios):.2f} of the evidence needed")
    for name in FLIGHTS if false else ():
        bar = 1.1 * max(ratio for _, other, ratio in false if site(other) != site(name))
        passed = Counter(trial for trial, own, ratio in results if own == name and ratio >= bar)
        print(f"{name} left out: gate x {bar:.2f}; these pass: {dict(passed)}")


def main():
    trials = ("cut", "mirrored", "others")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trials", nargs="*", choices=trials)
    wanted = {"own", *(parser.parse_args().trials or trials)}
    own = {name: SHARED / "flights" / name / "map.tif" for name in FLIGHTS}
    with tempfile.TemporaryDirectory() as scratch:
        maps = {site(name): raster for name, raster in own.items()}
        maps["distractor"] = SHARED / "imagery/distractor/map.tif"
        for number, towns in enumerate(islice(blocks(), 3)):
            maps[number] = Path(scratch, f"towns_{number}.tif")
            save(maps[number], towns, "EPSG:3857")
        jobs = [(trial, n, own[n]) for trial in ("cut", "own", "mirrored") for n in FLIGHTS]
        jobs += [
            ("others", n, raster) for n in FLIGHTS for s, raster in maps.items() if s != site(n)
        ]
        jobs = [job for job in jobs if job[0] in wanted]
        with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            report([result for results in pool.map(run, jobs) for result in results])


if __name__ == "__main__":
    main()
