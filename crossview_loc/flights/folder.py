"""A folder of images, with a table of what was known for each."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.flights.lens import Lens
from crossview_loc.flights.series import Gnss
from crossview_loc.flights.truth_table import TRUTH_TABLE, read_truth_table
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Camera
from crossview_loc.images import read_reduced
from crossview_loc.records import BadFrame, Frame
from crossview_loc.tables import Row, read_table

FRAMES_TABLE = "frames.csv"
FRAMES_FOLDER = "frames"
COLUMNS = ("file", "time", "height_agl", "heading", "pitch", "roll", "hfov")


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str
    time_s: float | None
    height_agl_m: float | None
    attitude: Attitude
    hfov_deg: float | None


class FolderFlight:
    def __init__(self, table: Path, config: Config) -> None:
        self._folder, self._lens = table.parent, Lens(config)
        required = ["file", *([] if self._lens.is_given else ["hfov"])]
        self._entries: list[_Entry | BadFrame] = []
        faults = []
        for row in read_table(table, required):
            if not self._entries:
                _check_height_column(table, row)
            try:
                self._entries.append(_parse(row, self._lens))
            except CrossviewError as fault:
                faults.append(fault)
                self._entries.append(BadFrame(row.text("file"), None, str(fault)))
        if not self._entries:
            raise CrossviewError(f"{table} lists no frames: add a row for each image")
        # One bad row costs one frame. When all are bad, the table is at fault.
        if len(faults) == len(self._entries):
            raise faults[0]
        if not any(self._path(entry.name).is_file() for entry in self._entries):
            raise CrossviewError(
                f"no image that {table} lists exists: put them in {self._folder / FRAMES_FOLDER}"
            )

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Frame | BadFrame]:
        for entry in self._entries:
            yield entry if isinstance(entry, BadFrame) else self._load(entry)

    @property
    def span_s(self) -> tuple[float, float] | None:
        times_s = [entry.time_s for entry in self._entries if entry.time_s is not None]
        return (min(times_s), max(times_s)) if times_s else None

    def gnss(self) -> Gnss:
        table = self._folder / TRUTH_TABLE
        return read_truth_table(table) if table.is_file() else Gnss(TRUTH_TABLE)

    def _path(self, name: str) -> Path:
        name = name.replace("\\", "/")
        in_frames = self._folder / FRAMES_FOLDER / name
        return in_frames if in_frames.is_file() else self._folder / name

    def _load(self, entry: _Entry) -> Frame | BadFrame:
        try:
            image, size_px = read_reduced(path := self._path(entry.name))
            recorded = Camera.from_hfov(*size_px, entry.hfov_deg) if entry.hfov_deg else None
            camera = self._lens.camera(size_px, recorded).resized(image.shape[1], image.shape[0])
        except (NoFixError, CrossviewError) as reason:
            return BadFrame(entry.name, entry.time_s, str(reason))
        height_agl_m = math.nan if entry.height_agl_m is None else entry.height_agl_m
        return Frame(
            image,
            camera,
            height_agl_m,
            entry.attitude,
            entry.name,
            entry.time_s,
            full_size_px=size_px,
            path=path,
        )


def _check_height_column(table: Path, row: Row) -> None:
    """With none, the height is unknown. One of another name may be of another datum or unit."""
    like = [name for name in row.columns if re.search("height|alt|agl", name)]
    if like and "height_agl" not in like:
        raise CrossviewError(
            f"{table} has no height_agl column: rename {like[0]} if it is in metres, or remove it"
        )


def _parse(row: Row, lens: Lens) -> _Entry:
    if not ((hfov_deg := row.number("hfov")) or lens.is_given):
        raise CrossviewError(f"{row.where} has no hfov: fill it in, or set hfov_deg")
    attitude = Attitude(row.number("heading"), row.number("pitch"), row.number("roll"))
    return _Entry(row.text("file"), row.time_s(), row.number("height_agl"), attitude, hfov_deg)
