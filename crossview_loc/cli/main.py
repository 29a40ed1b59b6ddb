"""Arguments in, one library call, a summary out."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import crossview_loc
from crossview_loc.errors import CrossviewError, one_line

_EXAMPLES = """Where a drone is, from its camera and a satellite map.

  crossview demo
  crossview map site.tif -o site.cvmap
  crossview localize flight/ --map site.cvmap -o run/
  crossview evaluate run/ --truth flight/truth.csv"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"crossview: {message}: see `{self.prog} --help`\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (CrossviewError, OSError) as error:
        print(f"crossview: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("crossview: interrupted", file=sys.stderr)
        return 130
    return 0


def _demo(arguments: argparse.Namespace) -> None:
    from crossview_loc.demo import PICTURE, run_demo

    print("This flight is rendered over an invented map. Real flights are harder.", flush=True)
    print(run_demo(arguments.output, arguments.model, sys.stderr.isatty()))
    print(f"The track is drawn in {arguments.output / PICTURE}")


def _map(arguments: argparse.Namespace) -> None:
    pack = crossview_loc.build_pack(
        arguments.source, arguments.output, arguments.heights, arguments.model, sys.stderr.isatty()
    )
    levels = pack.manifest.levels
    print(
        f"{pack.path}: {pack.manifest.area_m2 / 1e6:.3g} km2 at {len(levels)} scales from "
        f"{levels[0].grid.pixel_m:.2f} m a pixel, {pack.path.stat().st_size / 1e6:.0f} MB"
    )


def _localize(arguments: argparse.Namespace) -> None:
    overrides = dict(setting.partition("=")[::2] for setting in arguments.set)
    overrides |= {name: value for name in ("method", "rerank") if (value := vars(arguments)[name])}
    metrics = crossview_loc.localize(
        arguments.flight,
        arguments.map,
        arguments.output,
        truth=arguments.truth,
        gnss_topic=arguments.gnss,
        config=crossview_loc.load_config(arguments.config, overrides),
        model=arguments.model,
        progress=sys.stderr.isatty(),
    )
    print(f"{metrics}\nSaved in {arguments.output}")


def _evaluate(arguments: argparse.Namespace) -> None:
    metrics = crossview_loc.evaluate(arguments.output, arguments.truth, arguments.gnss)
    print(json.dumps(asdict(metrics), indent=1) if arguments.json else metrics)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("crossview", None, _EXAMPLES, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="render a short flight, locate it and draw the track")
    demo.set_defaults(run=_demo)
    demo.add_argument("-o", "--output", type=Path, default="crossview_demo", metavar="OUT")

    pack = commands.add_parser("map", help="turn a GeoTIFF into a map pack")
    pack.set_defaults(run=_map)
    pack.add_argument("source", type=Path, help="a georeferenced raster, in any CRS")
    pack.add_argument("-o", "--output", type=Path, required=True, metavar="PACK.cvmap")
    pack.add_argument(
        "--heights",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="metres above ground that the pack must serve (default: 40 500)",
    )
    pack.add_argument("--method", choices=["dense"], help="the retriever to pack for")

    localize = commands.add_parser("localize", help="locate a frame folder or a ROS 2 bag")
    localize.set_defaults(run=_localize)
    localize.add_argument("flight", type=Path, help="a frame folder or a ROS 2 bag")
    localize.add_argument("--map", type=Path, required=True, help="a map pack or a raster")
    localize.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    localize.add_argument("--method", help="the retriever (default: dense)")
    localize.add_argument("--rerank", help="the re-ranker (default: dense)")
    localize.add_argument(
        "--each-frame",
        action="store_true",
        help="locate every frame alone against the whole map (the only mode so far)",
    )
    localize.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    localize.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change one setting"
    )

    evaluate = commands.add_parser("evaluate", help="score a run against the truth")
    evaluate.set_defaults(run=_evaluate)
    evaluate.add_argument("output", type=Path, metavar="OUT", help="a folder that localize wrote")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")

    for command in (demo, pack, localize):
        command.add_argument(
            "--model", type=Path, help="a folder of ResNet-18 weights to pack with, not the hub's"
        )
    for command in (localize, evaluate):
        command.add_argument(
            "--truth",
            type=Path,
            required=command is evaluate,
            metavar="FILE",
            help="true positions, for scoring only: a CSV file or a bag",
        )
        command.add_argument("--gnss", default="", metavar="TOPIC", help="the bag's truth topic")
    return parser
