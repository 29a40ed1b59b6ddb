"""The subtitles in which DJI aircraft record their telemetry, in all their dialects."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from crossview_loc.config import Config
from crossview_loc.flights.logs.log import Log
from crossview_loc.flights.series import MIN_SATELLITES
from crossview_loc.geo.attitude import Attitude

_NUMBER = r"\s*([-+]?\d+(?:\.\d+)?)"
_FIELD = re.compile(rf"([A-Za-z_]+) ?:{_NUMBER}")
_START = re.compile(r"(\d+):(\d+):(\d+)[,.](\d+)\s*-->")
_DATE = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)")
_GPS = re.compile(rf"GPS ?\({_NUMBER}\s*,{_NUMBER}\s*,{_NUMBER}(M?)")
_HEIGHT = re.compile(rf"\bH{_NUMBER}m")
_ZOOM = re.compile(rf"DZOOM{_NUMBER}")
_GIMBAL = re.compile(rf"G\.PRY ?\({_NUMBER}[^,]*,{_NUMBER}[^,]*,{_NUMBER}")


def read(path: Path, config: Config) -> Log:
    return from_cues(path, _cues(path.read_text("utf-8-sig", errors="replace")), config)


def from_cues(path: Path, cues: Iterable[tuple[float, str]], config: Config) -> Log:
    log = Log.empty(path)
    log.is_on_video_clock = True
    # A bare `altitude` is above the sea on some aircraft, and so is never taken for a height.
    is_sea = config.height_datum == "sea"
    heights = ("abs_alt", "altitude") if is_sea else ("rel_alt", "barometer", "hb", "h")
    for time_s, text in cues:
        fields = {name.lower(): float(value) for name, value in _FIELD.findall(text)}
        fields |= {"h": float(found[1])} if (found := _HEIGHT.search(text)) else {}
        if (height_m := next((fields[n] for n in heights if n in fields), None)) is not None:
            log.heights_m.add(time_s, height_m)
        log.gnss.add(time_s, *_place_deg(text, fields))
        if gimbal := _gimbal(text, fields):
            log.add_attitude(time_s, gimbal)
        if focal_mm := fields.get("focal_len"):
            log.focals_35_mm.add(time_s, _focal_35_mm(text, focal_mm, fields))
    return log


def _cues(text: str) -> Iterator[tuple[float, str]]:
    """Some files have dates and no time ranges, which is why no SRT library reads them all."""
    first = None
    for cue in re.split(r"^\s*\d+\s*$", text, flags=re.MULTILINE):
        if start := _START.search(cue):
            hours, minutes, seconds, fraction = start.groups()
            yield 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), cue
        elif date := _DATE.search(cue):
            try:
                moment = datetime.strptime(" ".join(date.groups()), "%Y %m %d %H %M %S")
            except ValueError:
                continue
            first = first or moment
            yield (moment - first).total_seconds(), cue


def _place_deg(text: str, fields: dict[str, float]) -> tuple[float | None, float | None]:
    if not (found := _GPS.search(text)):
        return fields.get("latitude"), fields.get("longitude", fields.get("longtitude"))
    first, second, third = map(float, found.groups()[:3])
    if found[4]:  # The Matrice ends on a height, and puts the latitude first.
        return first, second
    return (None, None) if 0 <= third < MIN_SATELLITES else (second, first)


def _gimbal(text: str, fields: dict[str, float]) -> Attitude | None:
    if found := _GIMBAL.search(text):
        pitch_deg, roll_deg, yaw_deg = map(float, found.groups())
    else:
        yaw_deg, pitch_deg, roll_deg = (fields.get(f"gb_{a}", 0) for a in ("yaw", "pitch", "roll"))
    # All zeros is how an aircraft says nothing.
    return Attitude.from_gimbal(yaw_deg, pitch_deg, roll_deg) if yaw_deg or pitch_deg else None


def _focal_35_mm(text: str, written: float, fields: dict[str, float]) -> float:
    """Zero under digital zoom, which some aircraft count in the focal length and some do not."""
    zoom = float(found[1]) if (found := _ZOOM.search(text)) else fields.get("dzoom_ratio", 1)
    if zoom not in (0, 1, 10_000):
        return 0.0
    # With no decimal point, it is in tenths.
    return written if re.search(r"focal_len ?:\s*\d+\.", text) or written < 100 else written / 10
