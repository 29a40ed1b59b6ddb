"""One RGB raster in each form that users have. Each gives a source, and the CRS that it lacks."""

import math

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling
from rasterio.transform import Affine, from_bounds
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds

ZOOM = 18
HALF_WORLD_M = math.pi * 6_378_137


def write(raster, path, change=lambda bands: bands, palette=None, **profile):
    with rasterio.open(raster) as given:
        bands, profile = change(given.read([1, 2, 3])), {"crs": given.crs} | profile
        profile = {"transform": given.transform} | profile
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", **shape, **profile) as dataset:
        dataset.write(bands)
        if palette:
            dataset.write_colormap(1, palette)
    return path, ""


def cog(raster, folder):
    return write(raster, folder / "map.tif", driver="COG", compress="JPEG", quality=95)


def world_file(raster, folder):
    write(raster, folder / "map.png", crs=None, worldfile="YES")
    (folder / "map.png.aux.xml").unlink(missing_ok=True)
    with rasterio.open(raster) as given:
        return folder / "map.png", given.crs.to_wkt()


def rotated(raster, folder):
    with rasterio.open(raster) as given:
        side = math.ceil(math.hypot(*given.shape))
        about = Affine.translation(given.width / 2, given.height / 2) @ Affine.rotation(25)
        transform = given.transform @ about @ Affine.translation(-side / 2, -side / 2)
        options = {"width": side, "height": side, "resampling": Resampling.cubic, "add_alpha": True}
        with WarpedVRT(given, transform=transform, **options) as warped:
            rasterio.shutil.copy(warped, folder / "map.tif")
    return folder / "map.tif", ""


def deep(raster, folder):
    return write(raster, folder / "map.tif", lambda bands: 300 + 9 * bands.astype(np.uint16))


def grey(raster, folder):
    return write(raster, folder / "map.tif", lambda bands: bands.mean(0).astype(np.uint8)[None])


def paletted(raster, folder):
    import PIL.Image

    with rasterio.open(raster) as given:
        image = PIL.Image.fromarray(given.read([1, 2, 3]).transpose(1, 2, 0)).quantize(method=2)
    palette = dict(enumerate(map(tuple, np.reshape(image.getpalette(), (-1, 3)))))
    return write(raster, folder / "map.tif", lambda _: np.array(image)[None], palette)


def control_points(raster, folder):
    with rasterio.open(raster) as given:
        corners = [(row, column) for row in (0, given.height) for column in (0, given.width)]
        points = [GroundControlPoint(r, c, *(given.transform @ (c, r))) for r, c in corners]
    return write(raster, folder / "map.tif", transform=None, gcps=points)


def mbtiles(raster, folder):
    rasterio.shutil.copy(raster, folder / "map.mbtiles", driver="MBTILES", resampling="CUBIC")
    return folder / "map.mbtiles", ""


def drawn(raster, bounds_m):
    """A Web Mercator box as a PNG, or nothing if it is off the raster."""
    box = {"crs": "EPSG:3857", "transform": from_bounds(*bounds_m, 256, 256), "add_alpha": True}
    with (
        rasterio.open(raster) as given,
        WarpedVRT(given, width=256, height=256, resampling=Resampling.cubic, **box) as warped,
    ):
        bgra = warped.read([3, 2, 1, 4]).transpose(1, 2, 0)
    return cv2.imencode(".png", bgra)[1].tobytes() if bgra[..., 3].any() else b""


def tile_bounds_m(zoom, x, y):
    side_m = 2 * HALF_WORLD_M / 2**zoom
    west_m, north_m = x * side_m - HALF_WORLD_M, HALF_WORLD_M - y * side_m
    return west_m, north_m - side_m, west_m + side_m, north_m


def xyz(raster, folder, is_from_south=False):
    with rasterio.open(raster) as given:
        west, south, east, north = transform_bounds(given.crs, "EPSG:3857", *given.bounds)
    x0, x1, y0, y1 = (
        int((1 + m / HALF_WORLD_M) * 2**ZOOM / 2) for m in (west, east, -north, -south)
    )
    for x in range(x0, x1 + 1):
        (column := folder / str(ZOOM) / str(x)).mkdir(parents=True)
        for y in range(y0, y1 + 1):
            if png := drawn(raster, tile_bounds_m(ZOOM, x, y)):
                (column / f"{2**ZOOM - 1 - y if is_from_south else y}.png").write_bytes(png)
    return folder, ""


def tms(raster, folder):
    (folder / "tilemapresource.xml").touch()
    return xyz(raster, folder, is_from_south=True)


def sheets(raster, folder):
    """Two halves, one of them in another CRS, and a stray picture."""
    with rasterio.open(raster) as given:
        half = given.width // 2
        transform = given.transform @ Affine.translation(half - 4, 0)
    write(raster, folder / "west.tif", lambda bands: bands[..., :half])
    east, _ = write(raster, folder / ".east.tif", lambda b: b[..., half - 4 :], transform=transform)
    options = {"crs": "EPSG:3857", "add_alpha": True, "resampling": Resampling.cubic}
    with rasterio.open(east) as given, WarpedVRT(given, **options) as warped:
        rasterio.shutil.copy(warped, folder / "EAST.TIF", driver="GTiff")
    cv2.imwrite(folder / "legend.jpg", np.zeros((9, 9), np.uint8))
    return folder, ""


_ALL = cog, world_file, rotated, deep, grey, paletted, control_points, mbtiles, xyz, tms, sheets
FORMS = {form.__name__.replace("_", " "): form for form in _ALL}
