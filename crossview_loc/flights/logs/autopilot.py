"""What the autopilots' logs share: they are read by the rules of the live link."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crossview_loc.autopilot.telemetry import Reading, Telemetry
from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.flights.logs.log import Log
from crossview_loc.flights.series import Gnss
from crossview_loc.geo.mounting import camera_attitude

_ATTITUDE_PERIOD_S = 0.03
_GPS_TYPE = re.compile(r"GPS(\d?)_TYPE(\d?)")
_FROM_MAVLINK = 14


class Recording:
    """Give it records in order of time, by way of `telemetry`."""

    def __init__(self, path: Path, config: Config) -> None:
        self.log, self.telemetry, self._mount = Log.empty(path), Telemetry(config), config.mount
        self.receivers: dict[int, Gnss] = defaultdict(lambda: Gnss(self.log.gnss.source))
        self.fed_slots: set[int] = set()
        self._attitude_s = -math.inf

    def is_due(self, time_s: float) -> bool:
        """Whether another attitude is worth its cost. Logs hold hundreds a second."""
        return abs(time_s - self._attitude_s) >= _ATTITUDE_PERIOD_S

    def add(self, time_s: float, reading: Reading | None) -> None:
        if reading and reading.enu_from_body:
            self._attitude_s = time_s
            self.log.add_attitude(time_s, camera_attitude(reading.enu_from_body, self._mount))
        if reading and reading.height_agl_m is not None:
            self.log.heights_m.add(time_s, reading.height_agl_m)

    def note_parameter(self, name: str, value: float) -> None:
        if (found := _GPS_TYPE.fullmatch(name)) and value == _FROM_MAVLINK:
            self.fed_slots.add(int(found[1] or found[2] or 1) - 1)


@contextmanager
def recording(path: Path, config: Config) -> Iterator[Recording]:
    """Its log's GNSS is the first receiver's that no computer, such as ours, stands in for."""
    made = Recording(path, config)
    try:
        yield made
    except OSError:
        raise
    except Exception as error:  # The parsers raise whatever the damage leads them to.
        raise CrossviewError(
            f"cannot read {path} as a {path.suffix} log ({error}): copy it again"
        ) from error
    real = (gnss for slot, gnss in sorted(made.receivers.items()) if slot not in made.fed_slots)
    made.log.gnss = next(filter(None, real), made.log.gnss)
