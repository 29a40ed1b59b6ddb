"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

type AddCommand = Callable[..., ArgumentParser]

METHODS = ("dense", "atrpf", "rgbd_ema")


def add_heights(command: ArgumentParser, text: str) -> None:
    command.add_argument("--heights", type=float, nargs=2, metavar=("LOW", "HIGH"), help=text)


def add_truth(command: ArgumentParser, text: str, required: bool = False) -> None:
    command.add_argument("--truth", type=Path, required=required, metavar="FILE", help=text)
    command.add_argument("--gnss", default="", metavar="TOPIC", help="the bag's truth topic")


def add_config(command: ArgumentParser) -> None:
    command.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    command.add_argument(
        "--model-folder", metavar="FOLDER", help="where SuperGlue, MiDaS and the like are kept"
    )


def add_set(command: ArgumentParser, text: str) -> None:
    command.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=text)


def changes(arguments: Namespace) -> dict[str, str]:
    return dict(setting.partition("=")[::2] for setting in arguments.set)


def given(arguments: Namespace, *names: str) -> dict[str, str]:
    return {name: value for name in names if (value := vars(arguments)[name])}
