"""Real flights on made-up large maps, each frame alone and from a cold start.

    python benchmarks/large.py WORK [fixes] [memory]

fixes   the fixes and the time on 103 km2, against 1 km2 (fengyuan) or 2.4 km2 (ariel_120m) of it
memory  the disk and the memory that 1,030 km2 takes

The 103 km2 has the two flights' own maps, 38 km2 of Californian towns in three years, and the
distractor map turned and mirrored. The 1,030 km2 pack is ten copies of that pack, nine with
their descriptors negated so that they match nothing. WORK keeps them, in 10 GB.
"""

import json
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import numpy as np
import rasterio
from flights import ALONE, SHARED
from rasterio.transform import from_origin
from trials import chosen
from video import held_mb

from crossview_loc import Localizer, build_pack, open_flight
from crossview_loc.evaluation.truth import Truth
from crossview_loc.geo.grid import Grid
from crossview_loc.maps.pack import MANIFEST, NETWORK, QUICK_NETWORK, TILE_PX, MapPack
from crossview_loc.maps.places import PLACE_PX
from crossview_loc.maps.raster import open_raster

PIXEL_M, COLUMNS, ROWS, HEIGHTS_AGL_M = 0.6, 16, 17, (120, 500)
# Flight: the pixel that its map is centred on, the side of its small map, and the frames' step.
PASTED = {"fengyuan": (8192, 8704, 1666, 1), "ariel_120m": (3000, 12000, 2600, 4)}


def picture(path, side_px=None):
    """A raster about its own centre, with its frame."""
    with open_raster(path) as raster:
        width_px = side_px or int((raster.east_m - raster.west_m) / PIXEL_M)
        height_px = side_px or int((raster.north_m - raster.south_m) / PIXEL_M)
        grid = Grid(0, 0, PIXEL_M).window((1 - width_px) / 2, (1 - height_px) / 2)
        return *raster.read(grid, width_px, height_px), raster.frame


def blocks():
    crops = sorted((SHARED / "imagery/naip_multiyear").glob("*/*.jpg"))
    crops = np.random.default_rng(0).permutation(crops)[: len(crops) // 16 * 16]
    for square in crops.reshape(-1, 4, 4):
        yield np.vstack(
            [np.hstack([cv2.imread(p, cv2.IMREAD_COLOR_RGB) for p in r]) for r in square]
        )
    hills = picture(SHARED / "imagery/distractor/map.tif")[0]
    for mirror, turns, row, column in cycle(product((1, -1), range(4), range(4), range(7))):
        block = hills[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX]
        yield np.rot90(block[::mirror], turns)


def save(path, image, crs):
    height_px, width_px = image.shape[:2]
    transform = from_origin(-width_px / 2 * PIXEL_M, height_px / 2 * PIXEL_M, PIXEL_M, PIXEL_M)
    profile = {"count": 3, "dtype": "uint8", "crs": crs, "transform": transform, "tiled": True}
    with rasterio.open(path, "w", "GTiff", width_px, height_px, **profile) as dataset:
        dataset.write(image.transpose(2, 0, 1))


def prepare(work):
    work.mkdir(exist_ok=True)
    if not (work / "large.tif").exists():
        canvas = np.zeros((ROWS, TILE_PX, COLUMNS, TILE_PX, 3), np.uint8)
        for number, block in zip(
            np.random.default_rng(0).permutation(ROWS * COLUMNS), blocks(), strict=False
        ):
            canvas[number // COLUMNS, :, number % COLUMNS] = block
        canvas = canvas.reshape(ROWS * TILE_PX, -1, 3)
        for name, (column, row, side_px, _) in PASTED.items():
            image, valid, frame = picture(SHARED / "flights" / name / "map.tif", side_px)
            part = canvas[row - side_px // 2 :, column - side_px // 2 :][:side_px, :side_px]
            part[valid] = image[valid]
            save(work / f"{name}.tif", part, frame.crs)
        save(work / "large.tif", canvas, frame.crs)
    for name in (*PASTED, "large"):
        if not (pack := work / f"{name}.cvmap").exists():
            started_s = time.perf_counter()
            build_pack(pack.with_suffix(".tif"), pack, HEIGHTS_AGL_M)
            print(f"{name}: packed in {time.perf_counter() - started_s:.0f} s", flush=True)


def fixes(work):
    for name, (column, row, _, step) in PASTED.items():
        folder = SHARED / "flights" / name
        truth, own = Truth(folder / "truth.csv"), MapPack(work / f"{name}.cvmap").frame
        centre_m = PIXEL_M * np.array([column - COLUMNS * TILE_PX / 2, ROWS * TILE_PX / 2 - row])
        results = {name: [], "large": []}
        for frame in islice(open_flight(folder), 0, None, step):
            true_m = own.to_east_north_m(*truth.at(frame.name, None))
            for (pack, rows), offset_m in zip(results.items(), (0, centre_m), strict=True):
                started_s = time.perf_counter()
                localizer = Localizer(work / f"{pack}.cvmap", ALONE)
                fix, miss_m = localizer.locate(frame).position, np.nan
                if fix:
                    found_m = localizer.pack.frame.to_east_north_m(fix.lat_deg, fix.lon_deg)
                    miss_m = np.hypot(*(np.subtract(found_m, true_m) - offset_m))
                rows.append((time.perf_counter() - started_s, miss_m))
        for pack, rows in results.items():
            times_s, misses_m = np.transpose(rows)
            print(
                f"{name} on {pack}: {(misses_m <= 50).sum()} of {len(rows)} fixed, "
                f"{(misses_m > 50).sum()} wrong; "
                f"median {np.median(times_s):.2f} s, mean {times_s.mean():.2f} s"
            )


def write_copies(source, path, copies=10):
    """Each copy starts a whole number of shards further south."""
    with zipfile.ZipFile(source) as given, zipfile.ZipFile(path, "w") as archive:
        manifest = json.loads(given.read(MANIFEST))
        gaps = [8 * -(-level["height_px"] // (8 * TILE_PX)) for level in manifest["levels"]]
        for level, gap in zip(manifest["levels"], gaps, strict=True):
            level["height_px"] += (copies - 1) * gap * TILE_PX
        archive.writestr(MANIFEST, json.dumps(manifest | {"area_m2": copies * manifest["area_m2"]}))
        for name in (NETWORK, QUICK_NETWORK):
            archive.writestr(name, given.read(name))
        for member in map(Path, filter(lambda name: name.count("/") == 2, given.namelist())):
            column, row = map(int, member.stem.split("_"))
            for copy in range(copies):
                data, down = given.read(str(member)), copy * gaps[int(member.parent.name)]
                if copy and member.suffix == ".i8":
                    data = (-np.frombuffer(data, np.int8)).tobytes()
                elif member.suffix == ".i32":
                    south = np.array([0, down * TILE_PX // PLACE_PX], "<i4")
                    data = (np.frombuffer(data, "<i4").reshape(-1, 2) + south).tobytes()
                archive.writestr(str(member.with_stem(f"{column}_{row + down}")), data)


def memory(work):
    if not (path := work / "huge.cvmap").exists():
        write_copies(work / "large.cvmap", path)
    localizer, peak_mb = Localizer(path, ALONE), 0
    for name, (*_, step) in PASTED.items():
        located, started_s = [], time.perf_counter()
        for frame in islice(open_flight(SHARED / "flights" / name), 0, None, 4 * step):
            located.append(bool(localizer.locate(frame).position))
            peak_mb = max(peak_mb, held_mb())
        mean_s = (time.perf_counter() - started_s) / len(located)
        print(f"{name}: {sum(located)} of {len(located)} fixed, {mean_s:.1f} s a frame")
    print(f"{path.stat().st_size / 1e9:.1f} GB on disk; {peak_mb:.0f} MB less mapped pages")


def main():
    work, trials = chosen(__doc__, fixes, memory)
    with ProcessPoolExecutor(1) as pool:  # Or making the maps would count in the memory.
        pool.submit(prepare, work).result()
    for trial in trials:
        trial(work)


if __name__ == "__main__":
    main()
