"""Marks on rendered hills, found by their colour in each frame, and geotagged.

python benchmarks/geotags.py
"""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import rasterio
from hills import over_hills, write_hills
from rasterio.warp import transform

from crossview_loc import Detection, build_pack, geotag, load_config, open_flight
from crossview_loc.maps.landscape import write_landscape
from crossview_loc.maps.raster import open_raster

MARKS_M = np.array(list(product(range(-280, 281, 70), repeat=2)), float)


def marked_flight(raster, folder, frames, pitch_deg):
    """Saves the flight, and gives its detections. The marks are not on the map."""
    folder.mkdir()
    with open_raster(raster) as imagery:
        local_crs = imagery.frame.crs
    with (
        rasterio.open(raster) as given,
        rasterio.open(folder / "m.tif", "w", **given.profile) as to,
    ):
        image = given.read().transpose(1, 2, 0).copy()
        for point in zip(*transform(local_crs, given.crs, *MARKS_M.T), strict=True):
            centre_px = np.array(~given.transform @ point) - 0.5
            cv2.circle(image, np.int32(8 * centre_px), 32, (255, 0, 255), -1, shift=3)
        to.write(image.transpose(2, 0, 1))
    replace(over_hills(folder / "m.tif", frames, pitch_deg), rate_hz=0.001).save(folder)
    detections = []
    for frame in open_flight(folder):
        mask = cv2.inRange(frame.image, (190, 0, 140), (255, 70, 255))
        _, _, boxes, centres_px = cv2.connectedComponentsWithStats(mask)
        found = centres_px[1:][boxes[1:, cv2.CC_STAT_AREA] >= 4]
        detections += [Detection(frame.name, *centre_px) for centre_px in found.tolist()]
    return detections


def scored(tags, pack):
    """Each placed mark's miss, and its stated error."""
    points = [tag.point for tag in tags if tag.point]
    found_m = np.array([pack.frame.to_east_north_m(one.lat_deg, one.lon_deg) for one in points])
    misses_m = np.linalg.norm(found_m[:, None] - MARKS_M, axis=2).min(axis=1)
    return misses_m, np.array([one.error_m for one in points])


def main():
    # The rendered map is exact, so its allowance would only hide the rest of the stated error.
    config = load_config(None, {"accuracy.map_error_m": 0.01})
    with tempfile.TemporaryDirectory() as scratch:
        write_landscape(raster := Path(scratch, "map.tif"), seed=5)
        dem = write_hills(raster, Path(scratch, "dem.tif"), pixel_m=25)
        pack = build_pack(raster, Path(scratch, "hilly.cvmap"), (70, 250), dem=dem)
        for pitch_deg in (-90, -45):
            flight = Path(scratch, str(pitch_deg))
            detections = marked_flight(raster, flight, 30, pitch_deg)
            tags = geotag(flight, pack.path, flight / "out", detections, config=config)
            misses_m, stated_m = scored(tags, pack)
            print(
                f"pitch {pitch_deg}: {len(misses_m)} of {len(tags)} placed, median "
                f"{np.median(misses_m):.1f} m, {np.mean(misses_m <= 3):.0%} within 3 m, worst "
                f"{misses_m.max():.1f} m; {np.mean(misses_m <= stated_m):.0%} within error_m, "
                f"whose median is {np.median(stated_m):.1f} m"
            )


if __name__ == "__main__":
    main()
