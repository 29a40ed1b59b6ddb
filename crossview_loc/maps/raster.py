"""A georeferenced raster, read as 8-bit RGB on any window of a local grid."""

import copy
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine, from_bounds
from rasterio.vrt import WarpedVRT

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.camera import Image
from crossview_loc.geo.geodesy import MAX_SIDE_KM, LocalFrame
from crossview_loc.geo.grid import Grid
from crossview_loc.maps.georeference import georeferenced, with_transform

_MAX_SOURCE_SIDE_PX = 4096
# GDAL's default cache would grow with the source, up to 5% of the machine's memory.
_CACHE_BYTES = 64 << 20
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_COARSE_M = 20.0

type Bounds = tuple[float, float, float, float]


class OutsideError(CrossviewError):
    """A raster that has nothing of the area that is wanted."""


def check_exists(path: Path) -> None:
    if not path.exists():
        raise CrossviewError(f"there is no map at {path}: give a GeoTIFF or a .cvmap pack")


@contextmanager
def open_raster(path: Path) -> Iterator["Raster"]:
    check_exists(path)
    with (
        tempfile.TemporaryDirectory() as scratch,
        gdal(path),
        rasterio.open(georeferenced(path, "", Path(scratch)).resolve()) as dataset,
    ):
        yield Raster(str(path), dataset)


@contextmanager
def placed(image: Path, bounds_deg: Bounds) -> Iterator[Path]:
    """A scratch raster that shows `image` between these west, south, east and north edges."""
    with tempfile.TemporaryDirectory() as scratch, gdal(image):
        with rasterio.open(image) as dataset:
            transform = from_bounds(*bounds_deg, dataset.width, dataset.height)
        yield with_transform(image, "EPSG:4326", transform, Path(scratch))


@contextmanager
def gdal(name: str | Path) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            yield
    except RasterioError as error:
        raise CrossviewError(
            f"cannot read {name} as a raster ({error.__cause__ or error}): give a whole GeoTIFF"
        ) from error


class Raster:
    """Its frame and edges are those of its part within `bounds_deg`, if they are given."""

    def __init__(
        self, name: str, dataset: rasterio.DatasetReader, bounds_deg: Bounds | None = None
    ) -> None:
        self.name = name
        self.files = [Path(file) for file in dataset.files]
        self.dataset = dataset
        tags = dataset.tags()
        self.credit: str = tags.get("attribution") or tags.get("TIFFTAG_COPYRIGHT", "")
        try:
            self._place(bounds_deg)
        except ProjError as error:
            raise CrossviewError(
                f"{name} does not lie on Earth in its CRS: correct its georeference, or --crs"
            ) from error
        self._crs = dataset.crs
        if dataset.crs.is_geographic and max(map(abs, dataset.bounds)) > 180:
            # Or GDAL would look for what lies past the date line on the other side of the world.
            centre_deg = (dataset.bounds.left + dataset.bounds.right) / 2
            self._crs = f"{dataset.crs.to_proj4()} +lon_wrap={centre_deg}"
        colours = dataset.colorinterp
        if all(colour in colours for colour in _RGB):
            self._bands = [colours.index(colour) + 1 for colour in _RGB]
        else:
            self._bands = [1, 2, 3] if dataset.count >= 3 else [1]
        self._alpha_band = (
            colours.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in colours else 0
        )
        self._palette = None
        if colours[0] == ColorInterp.palette:
            entries = dataset.colormap(1)
            self._palette = np.array(
                [entries[index][:3] for index in range(len(entries))], np.uint8
            )
        is_display = self._palette is not None or dataset.dtypes[0] == "uint8"
        self._black_white = None if is_display else self._value_range()

    @contextmanager
    def reopened(self) -> Iterator["Raster"]:
        """For another thread, since GDAL's handles cannot be shared."""
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.open(self.dataset.name) as dataset:
            other = copy.copy(self)
            other.dataset = dataset
            yield other

    def read(self, grid: Grid, width_px: int, height_px: int) -> tuple[Image, NDArray[np.bool_]]:
        """The picture from `grid`'s first pixel on, and where it has data."""
        image = np.empty((height_px, width_px, 3), np.uint8)
        valid = np.empty((height_px, width_px), np.bool_)
        # GDAL holds all the source under a piece at once, so a strong reduction needs small ones.
        side_px = max(1, int(_MAX_SOURCE_SIDE_PX * self.pixel_m / grid.pixel_m))
        for row, column in product(range(0, height_px, side_px), range(0, width_px, side_px)):
            piece = np.s_[row : row + side_px, column : column + side_px]
            rows, columns = valid[piece].shape
            image[piece], valid[piece] = self._picture(grid.window(column, row), columns, rows)
        return image, valid

    def warp(
        self, frame: LocalFrame, grid: Grid, width_px: int, height_px: int, dtype: str | None = None
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The values (height, width, bands) as they are stored, and where there are some."""
        corner = grid.window(-0.5, -0.5)
        with WarpedVRT(
            self.dataset,
            src_crs=self._crs,
            crs=frame.crs,
            dtype=dtype,
            transform=Affine(*corner.ground_from_pixel[:2].flat),
            width=width_px,
            height=height_px,
            resampling=Resampling.bilinear if self._palette is None else Resampling.nearest,
            add_alpha=not self._alpha_band,
            tolerance=0.01,
        ) as warped:
            *bands, alpha = warped.read([*self._bands, self._alpha_band or warped.count])
        values = np.dstack(bands)
        return values, (alpha > 0) & np.isfinite(values).all(axis=2)

    def _picture(
        self, grid: Grid, width_px: int, height_px: int
    ) -> tuple[Image, NDArray[np.bool_]]:
        values, valid = self.warp(self.frame, grid, width_px, height_px)
        if self._palette is not None:
            values = self._palette.take(values[..., 0], axis=0, mode="clip")
        elif self._black_white is not None:
            values = np.interp(np.nan_to_num(values), self._black_white, (0, 255))
        return values.astype(np.uint8), valid

    def outline_m(self, frame: LocalFrame) -> shapely.Geometry:
        """The box that holds it in any frame."""
        if frame is self.frame:
            return shapely.box(self.west_m, self.south_m, self.east_m, self.north_m)
        points_m = np.column_stack(frame.to_east_north_m(*self._samples_deg))
        return shapely.box(*points_m.min(axis=0), *points_m.max(axis=0))

    def _place(self, bounds_deg: Bounds | None) -> None:
        """Set the local frame, the bounds in it and the size of a pixel on the ground."""
        dataset = self.dataset
        to_degrees = Transformer.from_crs(dataset.crs, "EPSG:4326", always_xy=True)
        low_px, high_px = np.zeros(2), np.array([dataset.width, dataset.height], float)
        if bounds_deg:
            low_px, high_px = self._part_px(to_degrees, bounds_deg)
        columns, rows = np.meshgrid(*np.linspace(low_px, high_px, 21).T)
        x, y = dataset.transform @ (columns, rows)
        lon_deg, lat_deg = to_degrees.transform(x[10, 10], y[10, 10], errcheck=True)
        self.frame = LocalFrame(lat_deg, lon_deg)
        to_local = Transformer.from_crs(dataset.crs, self.frame.crs, always_xy=True)
        east_m, north_m = to_local.transform(x, y)
        if not np.isfinite([east_m, north_m]).all() or (
            max(np.ptp(east_m), np.ptp(north_m)) > MAX_SIDE_KM * 1000
        ):
            beside = dataset.transform @ (columns[10, 10] + 1, rows[10, 10])
            if (pixel_m := np.hypot(*to_local.transform(*beside))) > _COARSE_M:
                raise CrossviewError(
                    f"{self.name} is too coarse, at {pixel_m:.0f} m a pixel, and over "
                    f"{MAX_SIDE_KM} km across: give imagery of the flight's area"
                )
            raise CrossviewError(
                f"{self.name} is over {MAX_SIDE_KM} km across: crop it, with --bounds"
            )
        self._samples_deg = self.frame.to_lat_lon_deg(east_m.ravel(), north_m.ravel())
        self.west_m, self.east_m = float(east_m.min()), float(east_m.max())
        self.south_m, self.north_m = float(north_m.min()), float(north_m.max())
        ground_m = east_m + 1j * north_m
        sides_m = abs(ground_m[10, -1] - ground_m[10, 0]), abs(ground_m[-1, 10] - ground_m[0, 10])
        self.pixel_m = float(max(sides_m / (high_px - low_px)))

    def _part_px(self, to_degrees: Transformer, bounds_deg: Bounds) -> NDArray[np.float64]:
        """The low and the high corner of the pixels that lie within the bounds."""
        dataset, size_px = self.dataset, (self.dataset.width, self.dataset.height)
        x, y = dataset.transform @ (size_px[0] / 2, size_px[1] / 2)
        lon_deg, lat_deg = to_degrees.transform(x, y, errcheck=True)
        lons_deg, lats_deg = np.meshgrid(*np.linspace(bounds_deg[:2], bounds_deg[2:], 21).T)
        lons_deg += 360 * round((lon_deg - lons_deg.mean()) / 360)
        points = to_degrees.transform(lons_deg.ravel(), lats_deg.ravel(), direction="INVERSE")
        with np.errstate(invalid="ignore"):
            points_px = np.column_stack(~dataset.transform @ points)
        corners_px = np.clip([points_px.min(axis=0), points_px.max(axis=0)], 0, size_px)
        if not (corners_px[1] > corners_px[0]).all():
            raise OutsideError(
                f"{self.name} lies about longitude {lon_deg:.4f}, latitude {lat_deg:.4f}, and has "
                "nothing of the area: check it, and that longitude comes first"
            )
        return corners_px

    def _value_range(self) -> tuple[float, float]:
        """Black and white for deep rasters, which seldom fill their type's range."""
        shape = min(self.dataset.height, 512), min(self.dataset.width, 512)
        sample = self.dataset.read(self._bands, out_shape=shape, masked=True).compressed()
        sample = sample[np.isfinite(sample)]
        black, white = np.percentile(sample, (0.5, 99.5)) if sample.size else (0, 1)
        return float(black), float(white)
