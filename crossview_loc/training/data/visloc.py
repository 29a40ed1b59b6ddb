"""UAV-VisLoc: photos with GNSS over large maps, which are packed and tiled like a user's own."""

import logging
from collections.abc import Iterator
from pathlib import Path

from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.evaluation.ranking import Rules
from crossview_loc.flights.series import LatLon
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Camera
from crossview_loc.images import read_image
from crossview_loc.maps.cache import open_placed_image
from crossview_loc.records import BadFrame, Frame
from crossview_loc.tables import Row, read_table
from crossview_loc.training.data.area import (
    TRAINING_STRIDE_PX,
    Sighting,
    pair_with_tiles,
    reopened,
)
from crossview_loc.training.data.flights import flight_sightings
from crossview_loc.training.data.split import Split, Task, both_ways

# The data set names no lens. This is what Game4Loc takes for the long side.
_HFOV_DEG = 52.0
_HEIGHTS_AGL_M = (200.0, 3000.0)
_CORNERS = ("lt_lon_map", "rb_lat_map", "rb_lon_map", "lt_lat_map")


class VisLoc:
    """No split is published. Odd flights train and even ones test, as 1 to 4 do in Game4Loc."""

    rules = Rules(trapezoid_ap=False, positions="earth")

    def __init__(self, corners: Path) -> None:
        self._corners = corners

    def train(self) -> Split:
        return self._split(odd=True)

    def tasks(self) -> list[Task]:
        return both_ways(self._split(odd=False))

    def _split(self, odd: bool) -> Split:
        root, sightings = self._corners.parent, list[Sighting]()
        skipped: list[str] = []
        for row in read_table(self._corners, ("mapname", *_CORNERS)):
            number = Path(row.text("mapname")).stem.removeprefix("satellite")
            folder = root / number
            if not (number.isdecimal() and int(number) % 2 == odd and folder.is_dir()):
                continue
            if not (image := folder / f"satellite{number}.tif").is_file():
                logging.getLogger(__name__).warning(
                    "Skipped flight %s: it has no %s", number, image
                )
                continue
            west, south, east, north = (_needed(row, corner) for corner in _CORNERS)
            pack = reopened(open_placed_image(image, (west, south, east, north), _HEIGHTS_AGL_M))
            sightings += flight_sightings(_frames(folder), pack, skipped, trust_attitude=True)
        if skipped:
            logging.getLogger(__name__).warning(
                "Skipped %d photos, such as %s", len(skipped), skipped[0]
            )
        if not sightings:
            raise CrossviewError(
                f"{root} has no usable {'odd' if odd else 'even'}-numbered flight: expected "
                "NN/drone/, NN/satelliteNN.tif and NN/NN.csv"
            )
        return pair_with_tiles(sightings, TRAINING_STRIDE_PX)


def _frames(folder: Path) -> Iterator[tuple[Frame | BadFrame, LatLon]]:
    for row in read_table(folder / f"{folder.name}.csv", ("file", "lat", "lon", "height")):
        name, place = row.text("file"), (_needed(row, "lat"), _needed(row, "lon"))
        try:
            image = read_image(folder / "drone" / name)
        except NoFixError as reason:
            yield BadFrame(name, None, str(reason)), place
            continue
        camera = Camera.from_hfov(image.shape[1], image.shape[0], _HFOV_DEG)
        attitude = Attitude(row.number("phi1"), -90.0)
        yield Frame(image, camera, _needed(row, "height"), attitude, name), place


def _needed(row: Row, column: str) -> float:
    if (value := row.number(column)) is None:
        raise CrossviewError(f"{row.where} has no {column}: unpack the data set again")
    return value
