"""Where the aircraft really was: a table by file or time, or a bag's GNSS topic."""

import bisect
import math
from pathlib import Path, PureWindowsPath

from crossview_loc.errors import CrossviewError
from crossview_loc.flights import is_bag
from crossview_loc.tables import read_table

type LatLon = tuple[float, float]

GNSS_TYPE = "sensor_msgs/msg/NavSatFix"
# Two samples at most this far apart are interpolated. A lone one must be nearly simultaneous.
_MAX_GAP_S = 2.0
_LONE_TOLERANCE_S = 0.1


class Truth:
    def __init__(self, path: str | Path, gnss_topic: str = "") -> None:
        self.path = Path(path)
        self._by_name: dict[str, LatLon] = {}
        self._by_time: list[tuple[float, LatLon]] = []
        if not self.path.exists():
            raise CrossviewError(f"there is no truth at {path}: give a CSV file or a ROS 2 bag")
        if is_bag(self.path):
            self._read_bag(gnss_topic)
        else:
            self._read_table()
        if not self._by_name and not self._by_time:
            raise CrossviewError(
                f"{path} holds no usable position: give lat and lon with a file or a time"
            )
        self._by_time.sort()

    def at(self, file: str, time_s: float | None) -> LatLon | None:
        for name in (file, PureWindowsPath(file).name):
            if name in self._by_name:
                return self._by_name[name]
        if time_s is None or not self._by_time:
            return None
        index = bisect.bisect(self._by_time, time_s, key=lambda sample: sample[0])
        around = self._by_time[max(index - 1, 0) : index + 1]
        (start_s, (lat_a, lon_a)), (end_s, (lat_b, lon_b)) = around[0], around[-1]
        if 0 < end_s - start_s <= _MAX_GAP_S:
            share = (time_s - start_s) / (end_s - start_s)
            return lat_a + share * (lat_b - lat_a), lon_a + share * math.remainder(
                lon_b - lon_a, 360
            )
        nearest_s, place = min(around, key=lambda sample: abs(sample[0] - time_s))
        return place if abs(nearest_s - time_s) <= _LONE_TOLERANCE_S else None

    def _read_table(self) -> None:
        for row in read_table(self.path, ("lat", "lon")):
            lat_deg, lon_deg = row.number("lat"), row.number("lon")
            if lat_deg is None or lon_deg is None or lat_deg == lon_deg == 0:
                continue
            if abs(lat_deg) > 90 or abs(lon_deg) > 360:
                raise CrossviewError(
                    f"{row.where}: {lat_deg:g}, {lon_deg:g} is not on Earth: "
                    "give degrees, and check that lat and lon are not swapped"
                )
            place = lat_deg, lon_deg
            if (name := row.text("file")) and self._by_name.setdefault(name, place) != place:
                raise CrossviewError(f"{row.where} gives {name} a second position: remove one")
            if (time_s := row.time_s()) is not None:
                self._by_time.append((time_s, place))

    def _read_bag(self, gnss_topic: str) -> None:
        from crossview_loc.flights.bag import Bag
        from crossview_loc.flights.messages import stamp_s, to_lat_lon_deg

        bag = Bag(self.path)
        topic = bag.find(gnss_topic, [GNSS_TYPE], "the GNSS topic (--gnss, or gnss:=)")
        if topic is None or topic.type_name != GNSS_TYPE:
            raise CrossviewError(f"{self.path} has no such {GNSS_TYPE} topic: give other truth")
        for _, _, message in bag.read([topic]):
            if message is not None and (place := to_lat_lon_deg(message)):
                self._by_time.append((stamp_s(message), place))
