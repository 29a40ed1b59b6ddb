"""Readers of recorded flights. None of them hands a position to the localizer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights.folder import FRAMES_TABLE, FolderFlight
from crossview_loc.records import BadFrame, Frame


class Flight(Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Frame | BadFrame]: ...


def is_bag(path: Path) -> bool:
    return path.suffix in {".mcap", ".db3"} or (path / "metadata.yaml").is_file()


def is_flight(path: Path) -> bool:
    return is_bag(path) or _table(path).is_file()


def open_flight(path: str | Path, config: Config | None = None) -> Flight:
    """A frame folder or a ROS 2 bag, told apart by what is at `path`."""
    path, config = Path(path), config or Config()
    if not path.exists():
        raise CrossviewError(f"there is no flight at {path}: give a frame folder or a ROS 2 bag")
    if is_bag(path):
        from crossview_loc.flights.bag import BagFlight  # Folders need not wait for rosbags.

        return BagFlight(path, config)
    if not is_flight(path):
        raise CrossviewError(
            f"{path} is not a flight: give a folder with {FRAMES_TABLE}, or a ROS 2 bag"
        )
    return FolderFlight(_table(path), config)


def _table(path: Path) -> Path:
    return path if path.suffix.lower() == ".csv" else path / FRAMES_TABLE
