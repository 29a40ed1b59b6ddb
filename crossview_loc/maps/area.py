"""The part of the Earth that a pack is wanted for: a box, or a corridor along a route."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.geodesy import MAX_SIDE_KM, LocalFrame, haversine_m
from crossview_loc.maps.route import read_route

type Points = NDArray[np.float64]

_STEP_DEG = 0.01


class Area:
    """Its outline is longitude, then latitude. East of the date line, longitudes pass 180."""

    def __init__(self, outline_deg: shapely.Geometry) -> None:
        _check_size(outline_deg)
        self.outline_deg = shapely.segmentize(outline_deg, _STEP_DEG)
        self.bounds_deg: tuple[float, float, float, float] = outline_deg.bounds

    @classmethod
    def box(cls, bounds_deg: Sequence[float]) -> Self:
        west, south, east, north = bounds_deg
        is_across = west - east > 180  # Across the date line.
        east += 360 * is_across
        if not (-180 <= west < east and west <= 180 and -85 <= south < north <= 85):
            raise CrossviewError(
                f"{' '.join(map(str, bounds_deg))} is not a box: give --bounds WEST SOUTH EAST "
                "NORTH in degrees, longitude first"
            )
        return cls(shapely.box(west, south, east, north))

    @classmethod
    def corridor(cls, route: Path, buffer_m: float) -> Self:
        if not 10 <= buffer_m <= 50_000:
            raise CrossviewError(f"--buffer is {buffer_m:g}: give 10 to 50000 m on either side")
        path_deg = read_route(route)
        lon_deg, lat_deg = shapely.get_coordinates(path_deg)[0]

        def unwrapped(points_deg: Points) -> Points:
            turns = np.round((points_deg[:, :1] - lon_deg) / 360)
            return points_deg - turns * (360, 0)

        _check_size(path_deg := shapely.transform(path_deg, unwrapped))
        frame = LocalFrame(lat_deg, lon_deg)
        outline_m = shapely.transform(path_deg, _to_metres(frame)).buffer(buffer_m)
        return cls(
            shapely.transform(
                outline_m, lambda m: unwrapped(np.column_stack(frame.to_lat_lon_deg(*m.T)[::-1]))
            )
        )

    def outline_m(self, frame: LocalFrame) -> shapely.Geometry:
        return shapely.transform(self.outline_deg, _to_metres(frame))


def _to_metres(frame: LocalFrame) -> Callable[[Points], Points]:
    return lambda points_deg: np.column_stack(frame.to_east_north_m(*points_deg.T[::-1]))


def _check_size(outline_deg: shapely.Geometry) -> None:
    west, south, east, north = outline_deg.bounds
    width_km = 111.2 * (east - west) * math.cos(math.radians((south + north) / 2))
    if not max(width_km, float(haversine_m(south, west, north, west)) / 1e3) <= MAX_SIDE_KM:
        raise CrossviewError(f"the area is over {MAX_SIDE_KM} km across: pack it in parts")
