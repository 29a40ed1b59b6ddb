"""Turning a raster into a map pack, a tile at a time on every core."""

import io
import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from crossview_loc.config import available_cores
from crossview_loc.errors import CrossviewError
from crossview_loc.geo.grid import Grid
from crossview_loc.maps import cells, pack, pictures, places
from crossview_loc.maps.dem import read_terrain
from crossview_loc.maps.encoders import encoder_graph
from crossview_loc.maps.pack import LEVEL_STEP, Level, Manifest, MapPack
from crossview_loc.maps.raster import Raster, open_raster
from crossview_loc.maps.staging import staged
from crossview_loc.runtime import resnet
from crossview_loc.runtime.models import sha256

DEFAULT_HEIGHTS_AGL_M = (40.0, 500.0)
MAX_LEVEL_PX = 10**10
# A level of fewer places is quicker to correlate whole.
SHORTLISTED_PLACES = 50_000

type _Job = tuple[Level, int, int]


def build_pack(
    source: str | Path,
    output: str | Path,
    heights_agl_m: tuple[float, float] | None = None,
    model: str | Path | None = None,
    progress: bool = False,
    method: str = "dense",
    dem: str | Path | None = None,
) -> MapPack:
    """Pack the raster `source` for flight between two heights, and open the result.

    `model` is the `method`'s. A pack for another method serves `dense` too. `dem` is a raster of
    elevations. After a kill, the same call goes on from the tiles that were finished.
    """
    source, output, cores = Path(source), Path(output), available_cores()
    heights_agl_m = heights_agl_m or DEFAULT_HEIGHTS_AGL_M
    if output.suffix.lower() != pack.SUFFIX or output.is_dir():
        raise CrossviewError(
            f"cannot write a pack to {output}: name a file ending in {pack.SUFFIX}"
        )
    with open_raster(source) as raster:
        levels = _plan_levels(raster, *heights_agl_m)
        terrain = None if dem is None else read_terrain(Path(dem), raster)
        encoder = None if method == "dense" else encoder_graph(model, method)[0]
        dense_model = None if encoder else model
        weights = resnet.load_weights(dense_model)
        resnet.descriptor_graph(weights)  # Wrong weights are refused before any long work.
        files = [
            (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in raster.files
        ]
        weights_sha256 = sha256(resnet.resnet_path(dense_model))
        key = repr((pack.FORMAT_VERSION, files, levels, weights_sha256, method, terrain is None))
        with staged(output, key, kept_pictures=9 + 3 * cores) as staging:
            run = partial(_run, cores, progress)
            for level in levels:
                write = partial(pictures.write_picture, staging, raster, levels)
                run(f"Drawing level {level.index}", write, _jobs([level]))
            network = cells.fitted_network(staging, levels, weights, source, cores)
            run("Describing", partial(cells.write_cells, staging, network), _jobs(levels))
            area_m2 = pictures.covered_m2(staging, levels[0])
            large = [one for one in levels if places.count(one, area_m2) > SHORTLISTED_PLACES]
            # Neither is imported for a small `dense` pack, which needs no FAISS.
            if large:
                from crossview_loc.maps import shortlist

                empty = shortlist.empty_index(staging, large[0])
                shards = [(one, *corner) for one in large for corner in shortlist.shards(one)]
                run("Shortlisting", partial(shortlist.write_shard, staging, empty), shards)
            index_card = None
            if encoder:
                from crossview_loc.maps.tile_index import write_index

                index_card = write_index(staging, levels, encoder, progress)
            if terrain:
                np.save(buffer := io.BytesIO(), terrain.elevations_m)
                staging.write(pack.ELEVATIONS, buffer.getvalue())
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
                terrain=terrain.grid if terrain else None,
                shortlisted_levels=len(large),
                is_trained=resnet.HEAD in weights,
            )
            text = manifest.model_dump_json(indent=1, exclude_none=True)
            staging.write(pack.MANIFEST, text.encode())
    return MapPack(output)


def _jobs(levels: Iterable[Level]) -> list[_Job]:
    return [(level, *corner) for level in levels for corner in level.tiles()]


def _run(
    cores: int,
    progress: bool,
    title: str,
    work: Callable[[Level, int, int], None],
    jobs: list[_Job],
) -> None:
    pool = ThreadPoolExecutor(cores)
    try:
        done = pool.map(lambda job: work(*job), jobs)
        for _ in tqdm(done, title, len(jobs), leave=False, unit="tile", disable=not progress):
            pass
    finally:
        pool.shutdown(cancel_futures=True)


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
    count = 1 + max(0, math.ceil(math.log(1.3 * high_m / view_side_px / pixel_m, LEVEL_STEP)))
    return [
        Level(
            index,
            Grid(raster.west_m, raster.north_m, size_m).window(0.5, 0.5),
            math.ceil(width_m / size_m),
            math.ceil(height_m / size_m),
        )
        for index, size_m in enumerate(pixel_m * LEVEL_STEP**power for power in range(count))
    ]
