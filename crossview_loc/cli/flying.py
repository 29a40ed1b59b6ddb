"""`demo`, `map`, `localize` and `evaluate`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import crossview_loc
from crossview_loc.cli import options

_TRUTH = "true positions, for scoring only: a CSV file or a bag"


def add_commands(add: options.AddCommand) -> None:
    demo = add("demo", help="render a short flight, locate it and draw the track")
    demo.set_defaults(run=_demo)
    demo.add_argument("-o", "--output", type=Path, default="crossview_demo", metavar="OUT")
    demo.add_argument("--model", type=Path, help="a folder of ResNet-18 weights, not the hub's")

    pack = add("map", help="turn a GeoTIFF into a map pack")
    pack.set_defaults(run=_map)
    pack.add_argument("source", type=Path, help="a georeferenced raster, in any CRS")
    pack.add_argument("-o", "--output", type=Path, required=True, metavar="PACK.cvmap")
    options.add_heights(pack, "metres above ground that the pack must serve (default: 40 500)")
    pack.add_argument(
        "--dem", type=Path, metavar="FILE", help="a raster of the ground's elevations"
    )
    pack.add_argument(
        "--method", choices=options.METHODS, default="dense", help="the retriever to pack for"
    )

    localize = add("localize", help="locate a frame folder or a ROS 2 bag")
    localize.set_defaults(run=_localize)
    localize.add_argument("flight", type=Path, help="a frame folder or a ROS 2 bag")
    localize.add_argument("--map", type=Path, required=True, help="a map pack or a raster")
    localize.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    localize.add_argument("--method", help="the retriever: dense (default), atrpf or rgbd_ema")
    localize.add_argument(
        "--rerank",
        help="dense, superglue, lightglue, sift, orb or loftr (default: dense for dense, else "
        "superglue)",
    )
    mode = localize.add_mutually_exclusive_group()
    mode.add_argument(
        "--each-frame", action="store_true", help="locate every frame alone, with no memory"
    )
    mode.add_argument("--smooth", action="store_true", help="use later frames too, after landing")
    localize.add_argument(
        "--start", nargs="+", metavar="DEGREES", help="latitude and longitude to search near first"
    )
    options.add_config(localize)
    options.add_set(localize, "change one setting")
    options.add_truth(localize, _TRUTH)
    for command in (pack, localize):
        command.add_argument(
            "--model",
            type=Path,
            help="what `train` wrote; for dense, a folder of ResNet-18 weights, not the hub's",
        )

    evaluate = add("evaluate", help="score a run against the truth")
    evaluate.set_defaults(run=_evaluate)
    evaluate.add_argument("output", type=Path, metavar="OUT", help="a folder that localize wrote")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")
    options.add_truth(evaluate, _TRUTH, required=True)


def _demo(arguments: Namespace) -> None:
    from crossview_loc.demo import PICTURE, run_demo

    print("This flight is rendered over an invented map. Real flights are harder.", flush=True)
    print(run_demo(arguments.output, arguments.model, sys.stderr.isatty()))
    print(f"The track is drawn in {arguments.output / PICTURE}")


def _map(arguments: Namespace) -> None:
    pack = crossview_loc.build_pack(
        arguments.source,
        arguments.output,
        arguments.heights,
        arguments.model,
        sys.stderr.isatty(),
        arguments.method,
        arguments.dem,
    )
    levels = pack.manifest.levels
    print(
        f"{pack.path}: {pack.manifest.area_m2 / 1e6:.3g} km2 at {len(levels)} scales from "
        f"{levels[0].grid.pixel_m:.2f} m a pixel, {pack.path.stat().st_size / 1e6:.0f} MB"
    )


def _localize(arguments: Namespace) -> None:
    overrides = options.changes(arguments)
    overrides |= options.given(arguments, "method", "rerank", "model_folder", "each_frame")
    if arguments.start:
        overrides["navigation.start"] = " ".join(arguments.start)
    metrics = crossview_loc.localize(
        arguments.flight,
        arguments.map,
        arguments.output,
        truth=arguments.truth,
        gnss_topic=arguments.gnss,
        config=crossview_loc.load_config(arguments.config, overrides),
        model=arguments.model,
        progress=sys.stderr.isatty(),
        smooth=arguments.smooth,
    )
    print(f"{metrics}\nSaved in {arguments.output}")


def _evaluate(arguments: Namespace) -> None:
    metrics = crossview_loc.evaluate(arguments.output, arguments.truth, arguments.gnss)
    print(json.dumps(asdict(metrics), indent=1) if arguments.json else metrics)
