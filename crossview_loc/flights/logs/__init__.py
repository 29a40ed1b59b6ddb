"""Readers of telemetry that was recorded apart from the pictures."""

import importlib
from pathlib import Path

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError, needs_extra
from crossview_loc.flights.logs.log import Log

# Each module has `read(path, config) -> Log`, and is imported only for a file of its kind.
READERS = {
    ".srt": "subtitles",
    ".csv": "airdata",
    ".bin": "dataflash",
    ".tlog": "tlog",
    ".ulg": "ulog",
}


def read_log(path: Path, config: Config) -> Log:
    if not path.is_file():
        raise CrossviewError(f"there is no log at {path}: check the path")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise CrossviewError(f"{path} is not a known log: give one of {', '.join(READERS)}")
    with needs_extra("autopilot"):
        log: Log = importlib.import_module(f"{__name__}.{reader}").read(path, config)
    if log.span_s is None:
        raise CrossviewError(
            f"{path} holds no height, attitude, lens or position: is it a whole log?"
        )
    return log
