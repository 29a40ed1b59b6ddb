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
import rasterio.shutil
from numpy.typing import NDArray
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine, from_bounds
from rasterio.vrt import WarpedVRT

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.camera import Image
from crossview_loc.geo.geodesy import LocalFrame
from crossview_loc.geo.grid import Grid

# One flat frame keeps its scale to 0.1% this far out.
MAX_SIDE_KM = 500
_MAX_SOURCE_SIDE_PX = 4096
# GDAL's default cache would grow with the source, up to 5% of the machine's memory.
_CACHE_BYTES = 64 << 20
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


@contextmanager
def open_raster(path: Path) -> Iterator["Raster"]:
    if not path.exists():
        raise CrossviewError(f"there is no map at {path}: give a GeoTIFF or a .cvmap pack")
    with _gdal(path), rasterio.open(path) as dataset:
        yield Raster(path, dataset)


@contextmanager
def placed(image: Path, bounds_deg: tuple[float, float, float, float]) -> Iterator[Path]:
    """A scratch raster that shows `image` between these west, south, east and north edges."""
    with tempfile.TemporaryDirectory() as folder, _gdal(image):
        path = Path(folder) / f"{image.stem}.vrt"
        rasterio.shutil.copy(image.resolve(), path, driver="VRT")
        with rasterio.open(path, "r+") as dataset:
            dataset.crs = "EPSG:4326"
            dataset.transform = from_bounds(*bounds_deg, dataset.width, dataset.height)
        yield path


@contextmanager
def _gdal(path: Path) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            yield
    except RasterioError as error:
        raise CrossviewError(
            f"cannot read {path} as a raster ({error.__cause__ or error}): give a whole GeoTIFF"
        ) from error


class Raster:
    def __init__(self, path: Path, dataset: rasterio.DatasetReader) -> None:
        if dataset.crs is None or dataset.transform.is_identity:
            raise CrossviewError(
                f"{path} has no georeference: export it as a GeoTIFF with a CRS and a position"
            )
        self.path = path
        self.files = [Path(name) for name in dataset.files]
        self.dataset = dataset
        self._place()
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
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.open(self.path) as dataset:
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

    def _place(self) -> None:
        """Set the local frame, the bounds in it and the size of a pixel on the ground."""
        dataset = self.dataset
        shares = np.linspace(0, 1, 21)
        columns, rows = np.meshgrid(shares * dataset.width, shares * dataset.height)
        x, y = dataset.transform @ (columns, rows)
        try:
            to_degrees = Transformer.from_crs(dataset.crs, "EPSG:4326", always_xy=True)
            lon_deg, lat_deg = to_degrees.transform(x[10, 10], y[10, 10], errcheck=True)
            self.frame = LocalFrame(lat_deg, lon_deg)
            to_local = Transformer.from_crs(dataset.crs, self.frame.crs, always_xy=True)
        except ProjError as error:
            raise CrossviewError(
                f"{self.path} does not lie on Earth in the CRS it names: correct its georeference"
            ) from error
        east_m, north_m = to_local.transform(x, y)
        if not np.isfinite([east_m, north_m]).all() or (
            max(np.ptp(east_m), np.ptp(north_m)) > MAX_SIDE_KM * 1000
        ):
            raise CrossviewError(
                f"{self.path} is over {MAX_SIDE_KM} km across: crop it to the area of the flight"
            )
        self.west_m, self.east_m = float(east_m.min()), float(east_m.max())
        self.south_m, self.north_m = float(north_m.min()), float(north_m.max())
        ground_m = east_m + 1j * north_m
        self.pixel_m = float(
            max(
                abs(ground_m[10, -1] - ground_m[10, 0]) / dataset.width,
                abs(ground_m[-1, 10] - ground_m[0, 10]) / dataset.height,
            )
        )

    def _value_range(self) -> tuple[float, float]:
        """Black and white for deep rasters, which seldom fill their type's range."""
        shape = min(self.dataset.height, 512), min(self.dataset.width, 512)
        sample = self.dataset.read(self._bands, out_shape=shape, masked=True).compressed()
        sample = sample[np.isfinite(sample)]
        black, white = np.percentile(sample, (0.5, 99.5)) if sample.size else (0, 1)
        return float(black), float(white)
