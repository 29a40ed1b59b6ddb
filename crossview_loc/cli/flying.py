"""`demo`, `map`, `localize`, `geotag` and `evaluate`."""

import json
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import crossview_loc
from crossview_loc.cli import options
from crossview_loc.errors import CrossviewError

_TRUTH = "true positions, for scoring only: a CSV file, a log or a flight"


def add_commands(add: options.AddCommand) -> None:
    demo = add("demo", help="render a short flight, locate it and draw the track")
    demo.set_defaults(run=_demo)
    demo.add_argument("-o", "--output", type=Path, default="crossview_demo", metavar="OUT")
    demo.add_argument("--model", type=Path, help="a folder of ResNet-18 weights, not the hub's")

    pack = add("map", help="turn imagery into a map pack, and draw where it will locate well")
    pack.set_defaults(run=_map)
    pack.add_argument(
        "source", help="a raster, a folder of rasters or z/x/y tiles, or an XYZ or WMS address"
    )
    pack.add_argument("-o", "--output", type=Path, required=True, metavar="PACK.cvmap")
    options.add_heights(pack, "metres above ground that the pack must serve (default: 40 500)")
    pack.add_argument(
        "--bounds", type=float, nargs=4, metavar=tuple("WSEN"), help="the box to pack, in degrees"
    )
    pack.add_argument(
        "--route", type=Path, metavar="FILE", help="pack along GeoJSON, KML, GPX or a .plan"
    )
    pack.add_argument(
        "--buffer", type=float, metavar="M", help="metres on each side of it (default: 300)"
    )
    pack.add_argument("--zoom", type=int, help="of a download (default: about 0.5 m a pixel)")
    pack.add_argument("--credit", default="", metavar="TEXT", help="whose imagery it is")
    options.add_crs(pack)
    pack.add_argument(
        "--dem", type=Path, metavar="FILE", help="a raster of the ground's elevations"
    )
    pack.add_argument(
        "--method", choices=options.METHODS, default="dense", help="the retriever to pack for"
    )

    localize = add("localize", help="locate a video, photos, a frame folder or a ROS bag")
    localize.set_defaults(run=_localize)
    options.add_flight(localize)
    localize.add_argument(
        "--smooth", action="store_true", help="use later frames too, after landing"
    )
    options.add_truth(localize, _TRUTH)
    for command in (pack, localize):
        command.add_argument(
            "--model",
            type=Path,
            help="what `train` wrote; for dense, a folder of ResNet-18 weights, not the hub's",
        )

    geotag = add("geotag", help="find where pixels are on the ground, or tag copies of photos")
    geotag.set_defaults(run=_geotag)
    options.add_flight(geotag)
    wanted = geotag.add_mutually_exclusive_group()
    wanted.add_argument("--detections", type=Path, metavar="FILE", help="a CSV or COCO file")
    wanted.add_argument("--pixel", type=float, nargs=2, metavar=("X", "Y"), help="just one")
    geotag.add_argument("--frame", default="", help="that pixel's photo, or its frame's number")
    geotag.add_argument(
        "--photos", action="store_true", help="write the aircraft's position into copies of them"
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
        crs=arguments.crs,
        bounds_deg=arguments.bounds,
        route=arguments.route,
        buffer_m=arguments.buffer,
        zoom=arguments.zoom,
        credit=arguments.credit,
    )
    levels = pack.manifest.levels
    print(
        f"{pack.path}: {pack.manifest.area_m2 / 1e6:.3g} km2 at {len(levels)} scales from "
        f"{levels[0].grid.pixel_m:.2f} m a pixel, {pack.path.stat().st_size / 1e6:.0f} MB"
    )
    print(crossview_loc.draw_outlook(pack))


def _localize(arguments: Namespace) -> None:
    if arguments.smooth and arguments.each_frame:
        raise CrossviewError("--each-frame has no memory to smooth: give it or --smooth")
    metrics = crossview_loc.localize(
        arguments.flight,
        arguments.map,
        arguments.output,
        truth=arguments.truth,
        gnss_topic=arguments.gnss,
        model=arguments.model,
        smooth=arguments.smooth,
        **options.flight_keywords(arguments),
    )
    print(f"{metrics}\nSaved in {arguments.output}: open {arguments.output / 'report.html'}")


def _geotag(arguments: Namespace) -> None:
    detections = arguments.detections or []
    if arguments.pixel:
        detections = [crossview_loc.Detection(arguments.frame, *arguments.pixel)]
    tags = crossview_loc.geotag(
        arguments.flight,
        arguments.map,
        arguments.output,
        detections,
        photos=arguments.photos,
        **options.flight_keywords(arguments),
    )
    if arguments.pixel:
        if (point := tags[0].point) is None:
            raise CrossviewError(f"that pixel has no position: {tags[0].reason}")
        print(f"{point.lat_deg:.7f}, {point.lon_deg:.7f}, within {point.error_m:.1f} m")
    elif tags:
        print(f"placed            {sum(bool(tag.point) for tag in tags)} of {len(tags)}")
        for reason, count in Counter(tag.reason for tag in tags if tag.reason).most_common():
            print(f"not placed        {count}: {reason}")
    print(f"Saved in {arguments.output}")


def _evaluate(arguments: Namespace) -> None:
    metrics = crossview_loc.evaluate(arguments.output, arguments.truth, arguments.gnss)
    print(json.dumps(asdict(metrics), indent=1) if arguments.json else metrics)
