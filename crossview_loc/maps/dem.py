"""Reading an elevation model onto a map's frame."""

import math
from pathlib import Path

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.fill import fillnodata

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.terrain import Terrain
from crossview_loc.maps.imagery import Imagery
from crossview_loc.maps.raster import open_raster

_FINEST_M = 5.0
_MAX_SAMPLES = 16_000_000
_ON_EARTH_M = (-450.0, 8900.0)
_MIN_COVERED_SHARE = 0.5
_FOOT_M = 0.3048


def read_terrain(dem: Path, imagery: Imagery) -> Terrain:
    """The ground under the imagery, with its voids filled."""
    if not dem.exists():
        raise CrossviewError(f"there is no elevation model at {dem}: give a GeoTIFF")
    width_m, height_m = imagery.east_m - imagery.west_m, imagery.north_m - imagery.south_m
    with open_raster(dem) as source:
        dataset = source.dataset
        if dataset.count > 2:
            raise CrossviewError(f"{dem} is a picture: give --dem one band of elevations")
        pixel_m = max(_FINEST_M, source.pixel_m / 2, math.sqrt(width_m * height_m / _MAX_SAMPLES))
        grid = Grid(imagery.west_m, imagery.north_m, pixel_m)
        size_px = math.ceil(width_m / pixel_m) + 1, math.ceil(height_m / pixel_m) + 1
        values, valid = source.warp(imagery.frame, grid, *size_px, dtype="float32")
        elevations_m = (values[..., 0] * dataset.scales[0] + dataset.offsets[0]) * _unit_m(dataset)
    # An undeclared nodata value, such as -32768, has also bled into its neighbours.
    is_wild = valid & ((elevations_m < _ON_EARTH_M[0]) | (elevations_m > _ON_EARTH_M[1]))
    bleed = np.ones((2 * math.ceil(source.pixel_m / pixel_m) + 1,) * 2, np.uint8)
    valid &= cv2.dilate(is_wild.view(np.uint8), bleed) == 0
    if valid.mean() < _MIN_COVERED_SHARE:
        raise CrossviewError(
            f"{dem} has elevations for {valid.mean():.0%} of {imagery.name}: it must cover it"
        )
    elevations_m[~valid] = np.median(elevations_m[valid])
    return Terrain(grid, fillnodata(elevations_m.astype(np.float32), valid.view(np.uint8)))


def _unit_m(dataset: rasterio.DatasetReader) -> float:
    for axis in pyproj.CRS(dataset.crs).axis_info:
        if axis.direction == "up":
            return float(axis.unit_conversion_factor)
    unit = (dataset.units[0] or "").lower()
    return _FOOT_M if any(word in unit for word in ("ft", "foot", "feet")) else 1.0
