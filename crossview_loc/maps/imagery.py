"""What a pack is made from: a raster, a folder of rasters or tiles, or a download."""

import copy
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray

from crossview_loc.errors import CrossviewError
from crossview_loc.files import visible_files
from crossview_loc.geo.camera import Image
from crossview_loc.geo.geodesy import MAX_SIDE_KM, LocalFrame
from crossview_loc.geo.grid import Grid
from crossview_loc.maps.area import Area
from crossview_loc.maps.georeference import NotAMapError, georeferenced
from crossview_loc.maps.raster import OutsideError, Raster, check_exists, gdal
from crossview_loc.maps.web_tiles import folder_tiles, write_mbtiles

_RASTERS = {".tif", ".tiff", ".jp2", ".img", ".jpg", ".jpeg", ".png", ".mbtiles", ".gpkg"}
_MASK_STEP_PX = 8


def is_address(source: str | Path) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


class Imagery:
    """Where rasters overlap, the finest is on top. It may be read from several threads."""

    def __init__(
        self, name: str, rasters: Sequence[Raster], files: list[Path], area: Area | None
    ) -> None:
        self.name, self.files = name, files
        self.credit = "; ".join(dict.fromkeys(one.credit for one in rasters if one.credit))
        self.frame = rasters[0].frame
        if len(rasters) > 1:
            extent_m = shapely.union_all([one.outline_m(self.frame) for one in rasters]).envelope
            if not np.ptp(shapely.get_coordinates(extent_m), axis=0).max() < MAX_SIDE_KM * 1e3:
                raise CrossviewError(f"{name} is over {MAX_SIDE_KM} km across: give --bounds")
            self.frame = LocalFrame(*self.frame.to_lat_lon_deg(*extent_m.centroid.coords[0]))
        self._rasters = sorted(rasters, key=lambda one: -one.pixel_m)
        outlines_m = [one.outline_m(self.frame) for one in self._rasters]
        self._tree = shapely.STRtree(outlines_m)
        self._wanted_m = area.outline_m(self.frame) if area else None
        self._outline_m = shapely.union_all(outlines_m)
        if self._wanted_m:
            self._outline_m = self._outline_m.intersection(self._wanted_m)
        if not self._outline_m.area:
            raise OutsideError(f"{name} has nothing of the area: check the bounds or the route")
        self.west_m, self.south_m, self.east_m, self.north_m = self._outline_m.bounds
        self.area_m2: float = self._outline_m.area
        self.pixel_m = self._rasters[-1].pixel_m

    def meets(self, grid: Grid, side_px: int) -> bool:
        shapely.prepare(self._outline_m)
        return bool(self._outline_m.intersects(_box_m(grid, side_px, side_px)))

    def read(self, grid: Grid, width_px: int, height_px: int) -> tuple[Image, NDArray[np.bool_]]:
        image = np.zeros((height_px, width_px, 3), np.uint8)
        valid = np.zeros((height_px, width_px), np.bool_)
        for number in sorted(self._tree.query(_box_m(grid, width_px, height_px))):
            with self._rasters[number].reopened() as raster:
                raster.frame = self.frame
                part, has_data = raster.read(grid, width_px, height_px)
            np.copyto(image, part, where=has_data[..., None])
            valid |= has_data
        if self._wanted_m:
            columns, rows = (
                np.arange(0, side, _MASK_STEP_PX) + _MASK_STEP_PX / 2 for side in valid.shape[::-1]
            )
            east_m, north_m = (
                grid.west_m + grid.pixel_m * columns,
                grid.north_m - grid.pixel_m * rows,
            )
            own = copy.copy(self._wanted_m)  # A prepared geometry cannot be shared by threads.
            inside = shapely.contains_xy(own, east_m, north_m[:, None]).view(np.uint8)
            valid &= cv2.resize(inside, valid.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
        return image, valid


@contextmanager
def open_imagery(
    source: str | Path,
    crs: str = "",
    area: Area | None = None,
    zoom: int | None = None,
    progress: bool = False,
) -> Iterator[Imagery]:
    """An address needs an `area` and a `zoom`."""
    if is_address(source):
        from crossview_loc.maps.download import download, host_of

        if area is None or zoom is None:
            raise CrossviewError(
                "a download needs its area: give `crossview map` --bounds or --route"
            )
        name, tiles = host_of(str(source)), download(str(source), area, zoom, progress)
    else:
        check_exists(path := Path(source))
        name, tiles = str(source), folder_tiles(path) if path.is_dir() else {}
    with tempfile.TemporaryDirectory() as folder, gdal(name):
        scratch = Path(folder)
        if tiles:
            write_mbtiles(tiles, joined := scratch / "tiles.mbtiles")
            rasters = [_raster(name, joined, "", area, scratch)]
        elif path.is_dir():
            rasters = _members(path, crs, area, scratch)
        else:
            rasters = [_raster(name, path, crs, area, scratch)]
        own = [file for one in rasters for file in one.files if scratch not in file.parents]
        files = list(tiles.values()) or own
        imagery = Imagery(name, rasters, files, area)
        # An MBTiles credit is often a link, whose address may hold a key.
        imagery.credit = re.sub(r"<[^>]*>", "", imagery.credit) or is_address(source) * name
        yield imagery


def _raster(name: str, file: Path, crs: str, area: Area | None, scratch: Path) -> Raster:
    with rasterio.open(georeferenced(file, crs, scratch).resolve()) as dataset:
        raster = Raster(name, dataset, area.bounds_deg if area else None)
    if Path(dataset.name) != file.resolve():
        with rasterio.open(file.resolve()) as given:
            sidecars = filter(Path.exists, [file.with_suffix(".prj")])
            raster.files = [*map(Path, given.files), *sidecars]
    return raster


def _members(folder: Path, crs: str, area: Area | None, scratch: Path) -> list[Raster]:
    rasters, unplaced, outside = [], [], None
    for file in visible_files(folder, _RASTERS):
        try:
            with gdal(file):
                rasters.append(_raster(str(file), file, crs, area, scratch))
        except NotAMapError:
            unplaced.append(file)
        except OutsideError as fault:
            outside = fault
    if not rasters:
        raise outside or CrossviewError(
            f"{folder} holds no map: give georeferenced rasters, or tiles as z/x/y.jpg"
        )
    if unplaced:
        logging.getLogger(__name__).warning(
            "Left out %d pictures with no georeference, such as %s", len(unplaced), unplaced[0]
        )
    return rasters


def _box_m(grid: Grid, width_px: int, height_px: int) -> shapely.Geometry:
    near, far = grid.window(-1, -1), grid.window(width_px, height_px)
    return shapely.box(near.west_m, far.north_m, far.west_m, near.north_m)
