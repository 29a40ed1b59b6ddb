"""`track.csv`."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from crossview_loc.errors import CrossviewError
from crossview_loc.records import Estimate
from crossview_loc.tables import as_text, read_table

TRACK = "track.csv"
_LEADING_COLUMNS = ("file", "time", "lat", "lon", "error_m", "status")
_ANGLES = ("heading", "pitch", "roll")
_COLUMNS = (*_LEADING_COLUMNS, "height_agl", *_ANGLES, "reason")


@dataclass(frozen=True, slots=True)
class TrackRow:
    name: str
    time_s: float | None
    lat_lon_deg: tuple[float, float] | None
    error_m: float | None
    status: str
    reason: str
    height_agl_m: float | None = None
    angles_deg: tuple[float, float, float] | None = None


class TrackWriter:
    """Writes each row through at once, so that a killed run keeps them."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        self._writer.writeheader()
        file.flush()

    def write(self, estimate: Estimate) -> None:
        row: dict[str, str] = {
            "file": as_text(estimate.name),
            "time": "" if estimate.time_s is None else f"{estimate.time_s:.6f}",
            "status": estimate.status,
            "reason": as_text(estimate.reason),
        }
        if position := estimate.position:
            row |= {
                "lat": f"{position.lat_deg:.8f}",
                "lon": f"{position.lon_deg:.8f}",
                "error_m": f"{position.error_m:.2f}",
                "height_agl": f"{position.height_agl_m:.1f}",
                "heading": f"{position.attitude.heading_deg:.1f}",
                "pitch": f"{position.attitude.pitch_deg:.1f}",
                "roll": f"{position.attitude.roll_deg:.1f}",
            }
        self._writer.writerow(row)
        self._file.flush()


def read_track(path: Path) -> list[TrackRow]:
    """The rows of a track file, or of the one in a run's folder."""
    path = path / TRACK if path.is_dir() else path
    if not path.is_file():
        raise CrossviewError(f"there is no track at {path}: give a folder that `localize` wrote")
    rows = []
    for row in read_table(path, _LEADING_COLUMNS):
        lat_deg, lon_deg = row.number("lat"), row.number("lon")
        heading_deg, pitch_deg, roll_deg = (row.number(name) for name in _ANGLES)
        rows.append(
            TrackRow(
                row.text("file").removeprefix("'"),
                row.time_s(),
                None if lat_deg is None or lon_deg is None else (lat_deg, lon_deg),
                row.number("error_m"),
                row.text("status").lower(),
                row.text("reason").removeprefix("'"),
                row.number("height_agl"),
                None if pitch_deg is None else (heading_deg or 0, pitch_deg, roll_deg or 0),
            )
        )
    return rows
