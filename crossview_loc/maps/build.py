"""Turning a raster into a map pack, one tile at a time."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from crossview_loc.config import available_cores
from crossview_loc.errors import CrossviewError
from crossview_loc.files import atomic_write
from crossview_loc.geo.camera import Image
from crossview_loc.geo.grid import Grid
from crossview_loc.maps import pack
from crossview_loc.maps.encoders import encoder_graph
from crossview_loc.maps.pack import TILE_PX, Level, Manifest, MapPack, Tiles
from crossview_loc.maps.raster import Raster, open_raster
from crossview_loc.runtime import resnet
from crossview_loc.runtime.descriptor import CELL_PX, Cells, describe, whitening
from crossview_loc.runtime.network import Network

DEFAULT_HEIGHTS_AGL_M = (40.0, 500.0)
MAX_LEVEL_PX = 10**10
_LEVEL_STEP = 1.6
_HALO_PX = 80  # Covers the network's reach and the local mean, so that tiles show no seams.
_SAMPLE_PX = 256
_SAMPLES_PER_LEVEL = 16


def build_pack(
    source: str | Path,
    output: str | Path,
    heights_agl_m: tuple[float, float] | None = None,
    model: str | Path | None = None,
    progress: bool = False,
    method: str = "dense",
) -> MapPack:
    """Pack the raster `source` for flight between two heights, and open the result.

    `model` is the `method`'s. A pack for another method serves `dense` too.
    """
    source, output = Path(source), Path(output)
    heights_agl_m = heights_agl_m or DEFAULT_HEIGHTS_AGL_M
    if output.suffix.lower() != pack.SUFFIX or output.is_dir():
        raise CrossviewError(
            f"cannot write a pack to {output}: name a file ending in {pack.SUFFIX}"
        )
    with open_raster(source) as raster:
        levels = _plan_levels(raster, *heights_agl_m)
        encoder = None if method == "dense" else encoder_graph(model, method)[0]
        dense_model = None if encoder else model
        weights = resnet.load_weights(dense_model)
        raw_network = Network(resnet.descriptor_graph(weights), available_cores())
        jobs = [(level, *place) for level in levels for place in level.tiles()]
        with (
            atomic_write(output) as file,
            zipfile.ZipFile(file, "w") as archive,
            tqdm(total=2 * len(jobs), desc="Packing", unit="tile", disable=not progress) as bar,
        ):
            tiles, area_m2 = Tiles(archive, output), 0.0
            for level, column, row in jobs:
                if level.index == 0:
                    window = level.grid.window(column * TILE_PX, row * TILE_PX)
                    image, valid = raster.read(window, *level.tile_size_px(column, row))
                    area_m2 += valid.sum() * level.grid.pixel_m**2
                else:
                    image, valid = _reduce(tiles, levels[level.index - 1], level, column, row)
                _write_picture(archive, level, column, row, image, valid)
                bar.update()

            samples = list(_sample_cells(tiles, levels, raw_network))
            if sum(map(len, samples)) < 256:
                raise CrossviewError(
                    f"{source} is all nodata, blank or too small: give imagery of the flight's area"
                )
            graph = resnet.descriptor_graph(weights, whitening(np.concatenate(samples)))
            archive.writestr(pack.NETWORK, graph)
            network = Network(graph, available_cores())
            for level, column, row in jobs:
                if tiles.has(level.member("image.jpg", column, row)):
                    cells = _describe_tile(tiles, network, level, column, row)
                    archive.writestr(level.member("dense.i8", column, row), cells.tobytes())
                bar.update()

            index_card = None
            if encoder:
                from crossview_loc.maps.tile_index import write_index  # `dense` needs no FAISS.

                index_card = write_index(archive, tiles, levels, encoder, progress)
            manifest = Manifest(
                format_version=pack.FORMAT_VERSION,
                source=source.name,
                model=resnet.DEFAULT_MODEL if dense_model is None else Path(dense_model).name,
                origin_lat_deg=raster.frame.origin_lat_deg,
                origin_lon_deg=raster.frame.origin_lon_deg,
                heights_agl_m=heights_agl_m,
                area_m2=area_m2,
                levels=levels,
                tile_index=index_card,
            )
            archive.writestr(pack.MANIFEST, manifest.model_dump_json(indent=1, exclude_none=True))
    return MapPack(output)


def _plan_levels(raster: Raster, low_m: float, high_m: float) -> list[Level]:
    if not 1 <= low_m <= high_m <= 20_000:
        raise CrossviewError(
            f"heights {low_m:g} to {high_m:g} are not a range: give LOW then HIGH, 1 to 20000 m"
        )
    # A common lens that looks straight down sees about its height squared.
    view_side_px = math.sqrt(pack.VIEW_AREA_PX)
    if high_m / raster.pixel_m < view_side_px / 3:
        raise CrossviewError(
            f"{raster.path} is too coarse, at {raster.pixel_m:.3g} m a pixel: flight up to "
            f"{high_m:g} m needs {3 * high_m / view_side_px:.2g} m or finer"
        )
    pixel_m = max(raster.pixel_m, low_m / 200)
    width_m, height_m = raster.east_m - raster.west_m, raster.north_m - raster.south_m
    if width_m * height_m / pixel_m**2 > MAX_LEVEL_PX:
        raise CrossviewError(
            f"{raster.path} would take over {MAX_LEVEL_PX:.0e} pixels at {pixel_m:.2g} m each: "
            "crop it, or raise the lower of --heights"
        )
    # An oblique view covers several times more, which the last level serves.
    count = 1 + max(0, math.ceil(math.log(1.3 * high_m / view_side_px / pixel_m, _LEVEL_STEP)))
    return [
        Level(
            index,
            Grid(raster.west_m, raster.north_m, size_m).window(0.5, 0.5),
            math.ceil(width_m / size_m),
            math.ceil(height_m / size_m),
        )
        for index, size_m in enumerate(pixel_m * _LEVEL_STEP**power for power in range(count))
    ]


def _reduce(
    tiles: Tiles, finer: Level, level: Level, column: int, row: int
) -> tuple[Image, NDArray[np.bool_]]:
    """One tile, resampled from the level below, so that the source is read only once."""
    size_px = level.tile_size_px(column, row)
    window = level.grid.window(column * TILE_PX, row * TILE_PX)
    finer_from_tile = (finer.grid.pixel_from_ground @ window.ground_from_pixel)[:2]
    corner_px = finer_from_tile[:, 2].astype(int) - 4
    finer_from_tile[:, 2] -= corner_px
    width_px, height_px = (int(side * _LEVEL_STEP) + 9 for side in size_px)
    image, valid = tiles.picture(finer, int(corner_px[0]), int(corner_px[1]), width_px, height_px)
    # OpenCV's warps do not average.
    smooth = cv2.GaussianBlur(_fill_gaps(image, valid), (3, 3), 0.5)
    reduced, mask = (
        np.asarray(
            cv2.warpAffine(layer, finer_from_tile, size_px, flags=way | cv2.WARP_INVERSE_MAP)
        )
        for layer, way in ((smooth, cv2.INTER_CUBIC), (valid.view(np.uint8), cv2.INTER_NEAREST))
    )
    return reduced.astype(np.uint8), mask > 0


def _write_picture(
    archive: zipfile.ZipFile,
    level: Level,
    column: int,
    row: int,
    image: Image,
    valid: NDArray[np.bool_],
) -> None:
    if not valid.any():
        return
    bgr = cv2.cvtColor(_fill_gaps(image, valid), cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    archive.writestr(level.member("image.jpg", column, row), jpeg.tobytes())
    if not valid.all():
        png = cv2.imencode(".png", valid * np.uint8(255))[1]
        archive.writestr(level.member("mask.png", column, row), png.tobytes())


def _fill_gaps(image: Image, valid: NDArray[np.bool_]) -> Image:
    """Spread nearby colour over nodata, whose hard edge would look like a landmark."""
    if valid.all() or not valid.any():
        return image
    weighted = cv2.merge([*cv2.split(image), np.full_like(valid, 255, np.uint8)])
    weighted = cv2.bitwise_and(weighted, weighted, mask=valid.view(np.uint8))
    size_px = valid.shape[::-1]
    small_size_px = [-(-side // 8) for side in size_px]
    small = cv2.resize(weighted, small_size_px, interpolation=cv2.INTER_AREA).astype(np.float32)
    spread = cv2.GaussianBlur(small, (0, 0), 1.5) + 1e-3 * small.mean(axis=(0, 1))
    colour = np.clip(255 * spread[..., :3] / (spread[..., 3:] + 1e-9), 0, 255).astype(np.uint8)
    filled = cv2.copyTo(image, valid.view(np.uint8), cv2.resize(colour, size_px))
    return np.asarray(filled, np.uint8)


def _sample_cells(tiles: Tiles, levels: list[Level], network: Network) -> Iterator[Cells]:
    """Raw cells from textured patches all over the map, at every level."""
    random = np.random.default_rng(0)
    for level in levels:
        places = [
            (column * TILE_PX + across, row * TILE_PX + down)
            for column, row in level.tiles()
            if tiles.has(level.member("image.jpg", column, row))
            for across in range(0, level.tile_size_px(column, row)[0], _SAMPLE_PX)
            for down in range(0, level.tile_size_px(column, row)[1], _SAMPLE_PX)
        ]
        taken = 0
        for index in random.permutation(len(places)):
            image, valid = tiles.picture(level, *places[index], _SAMPLE_PX, _SAMPLE_PX)
            if valid.any() and image[valid].std(axis=0).max() > 1:
                yield network(_fill_gaps(image, valid)[None])[0][valid[::CELL_PX, ::CELL_PX]][::2]
                if (taken := taken + 1) == _SAMPLES_PER_LEVEL:
                    break


def _describe_tile(
    tiles: Tiles, network: Network, level: Level, column: int, row: int
) -> NDArray[np.int8]:
    width_px, height_px = (side + 2 * _HALO_PX for side in level.tile_size_px(column, row))
    corner_px = column * TILE_PX - _HALO_PX, row * TILE_PX - _HALO_PX
    image, valid = tiles.picture(level, *corner_px, width_px, height_px)
    inner = slice(_HALO_PX // CELL_PX, -_HALO_PX // CELL_PX)
    cells = describe(network, _fill_gaps(image, valid), valid)[inner, inner]
    return np.clip(np.rint(cells * pack.CELL_SCALE), -127, 127).astype(np.int8)
