"""The papers' pipeline on the real flights. Encoders train on each flight's map alone.

    python benchmarks/papers.py WORK [recall] [table] [distractor] [ablate] [--model-folder F]

recall      a right tile in the top 5 on fengyuan: trained, untrained and by chance
table       every retriever with every re-ranker whose weights are in the model folder
distractor  fengyuan on a large map that it never crosses
ablate      each part switched off in turn, in short runs

Encoders and packs are kept in WORK, and made only if they are absent.
"""

import argparse
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
from flights import FLIGHTS, SHARED

import crossview_loc
from crossview_loc import Config, CrossviewError, Localizer, build_pack, open_flight
from crossview_loc.evaluation.ranking import chance
from crossview_loc.evaluation.truth import Truth
from crossview_loc.geo.geodesy import haversine_m
from crossview_loc.geo.ground_view import centroid_m, footprint_m, overlap
from crossview_loc.intake import Intake
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.tiling import STRIDE_PX, Tiling
from crossview_loc.stages import make_retriever
from crossview_loc.training.data.flights import flight_sightings
from crossview_loc.training.data.split import POSITIVE_IOU

METHODS = ("atrpf", "rgbd_ema")
RERANKERS = ("dense", "superglue", "lightglue", "sift", "orb", "loftr")
FENGYUAN = SHARED / "flights" / "fengyuan"
# To keep the whole run within an hour or so, all but the headline encoders train briefly, for the
# heights flown, and all but fengyuan are sampled.
SHORT = {"steps": 120}
HEIGHTS_AGL_M = {
    "fengyuan": (80, 160),
    "ariel_120m": (40, 160),
    "seneca": (50, 110),
    "brighton_beach": (40, 60),
}
SITE_OF = {"ariel_50m": "ariel_120m"}
SAMPLED_EVERY = 16
ABLATIONS = [("atrpf", part) for part in ("", "brightness", "rings", "arcface")]
ABLATIONS += [("rgbd_ema", part) for part in ("", "ema")]


def encoder(work, site, method, settings):
    model = work / "_".join([site, method, *(f"{k}={v}" for k, v in settings.items())])
    if not (model / "model.safetensors").exists():
        started_s, heights_agl_m = time.perf_counter(), HEIGHTS_AGL_M[site] if settings else None
        source = SHARED / "flights" / site / "map.tif"
        crossview_loc.train(source, model, method, "small", settings, heights_agl_m=heights_agl_m)
        print(f"trained {model.name} in {time.perf_counter() - started_s:.0f} s", flush=True)
    return model


def pack(raster, model, method, heights_agl_m=None):
    path = model / f"{raster.parent.name}.cvmap"
    if not path.exists():
        build_pack(raster, path, heights_agl_m, model, method=method)
    return open_map(path)


def site_pack(work, flight, method):
    site = SITE_OF.get(flight, flight)
    raster = SHARED / "flights" / site / "map.tif"
    if method == "dense":
        return open_map(raster)
    if site == "fengyuan":
        return pack(raster, encoder(work, site, method, {}), method)
    return pack(raster, encoder(work, site, method, SHORT), method, HEIGHTS_AGL_M[site])


def with_truth(flight, every=1):
    folder = SHARED / "flights" / flight
    truth, frames = Truth(folder / "truth.csv"), islice(open_flight(folder), 0, None, every)
    return [(frame, truth.at(frame.name, frame.time_s)) for frame in frames]


def recall(work, _):
    frames = with_truth("fengyuan")
    sightings = list(flight_sightings(frames, open_map(FENGYUAN / "map.tif"), []))
    for method, is_trained in product(METHODS, (True, False)):
        model = encoder(work, "fengyuan", method, {} if is_trained else {"steps": 0})
        packed = pack(FENGYUAN / "map.tif", model, method)
        retriever = make_retriever(packed, Config(method=method, multi_query=1))
        ranks, chances = [], []
        for (given, _), sighting in zip(frames, sightings, strict=True):
            frame, tiling = Intake().admit(given), Tiling.of(packed, sighting.level, STRIDE_PX)
            ious = np.array(
                [overlap(sighting.outline_m, tiling.outline_m(t)) for t in range(len(tiling))]
            )
            is_right = []
            for candidate in retriever.retrieve(frame):
                outline_m = footprint_m(frame.camera, candidate.pose, sighting.level.grid.pixel_m)
                tile = np.hypot(*(tiling.centres_m() - centroid_m(outline_m)).T).argmin()
                is_right.append(ious[tile] > POSITIVE_IOU)
            ranks.append([*is_right, True].index(True) + 1)
            chances.append(chance(len(tiling), (ious > POSITIVE_IOU).sum(), 5))
        first, top = ((np.array(ranks) <= k).sum() for k in (1, 5))
        print(f"{model.name}: of {len(ranks)}, first {first}, in the top 5 {top}", end="; ")
        print(f"chance {np.mean(chances):.1%}", flush=True)


def locate(packed, frames, method, rerank, folder):
    """The error of each fix, and the time of each frame."""
    config = Config(method=method, rerank=rerank, model_folder=folder, each_frame=True)
    localizer, errors_m, held, times_s = Localizer(packed, config), [], [], []
    for frame, place in frames:
        started_s = time.perf_counter()
        fix = localizer.locate(frame).position
        times_s.append(time.perf_counter() - started_s)
        if fix:
            errors_m.append(float(haversine_m(fix.lat_deg, fix.lon_deg, *place)))
            held.append(errors_m[-1] <= fix.error_m)
    return np.array(errors_m), sum(held), np.median(times_s)


def table(work, folder):
    flights = {
        name: with_truth(name, 1 if name == "fengyuan" else SAMPLED_EVERY) for name in FLIGHTS
    }
    print("frames:", {name: len(frames) for name, frames in flights.items()})
    for method, rerank in product(("dense", *METHODS), RERANKERS):
        try:
            for name, frames in flights.items():
                packed = site_pack(work, name, method)
                errors_m, held, time_s = locate(packed, frames, method, rerank, folder)
                median_m, worst_m = np.percentile(
                    errors_m if len(errors_m) else [np.nan], (50, 100)
                )
                print(
                    f"{method:9}{rerank:10}{name:15}{len(errors_m):3} fixes,",
                    f"{(errors_m > 50).sum()} wrong, {held} within error_m,",
                    f"median {median_m:.1f} m, worst {worst_m:.0f} m, {time_s:.2f} s",
                    flush=True,
                )
        except CrossviewError as error:
            print(f"{method:9}{rerank:10}not measured: {error}")


def distractor(work, folder):
    frames = with_truth("fengyuan")
    for method in METHODS:
        model = encoder(work, "fengyuan", method, {})
        packed = pack(SHARED / "imagery/distractor/map.tif", model, method, (100, 140))
        for rerank in ("lightglue", "dense"):
            fixes = len(locate(packed, frames, method, rerank, folder)[0])
            print(f"{method} + {rerank}: {fixes} false fixes in {len(frames)} frames", flush=True)


def ablate(work, _):
    for method, part in ABLATIONS:
        model = encoder(work, "fengyuan", method, SHORT | ({part: False} if part else {}))
        score, _ = crossview_loc.benchmark(FENGYUAN, model, model, map=FENGYUAN / "map.tif")
        print(model.name, score, flush=True)


def main():
    trials = {trial.__name__: trial for trial in (recall, table, distractor, ablate)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="*", choices=trials)
    parser.add_argument("--model-folder", default="")
    arguments = parser.parse_args()
    for trial in arguments.trials or trials:
        trials[trial](arguments.work, arguments.model_folder)


if __name__ == "__main__":
    main()
