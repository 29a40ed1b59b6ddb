"""Rendered frames over hills, located with and without their elevation model.

python benchmarks/hills.py
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from video import misses_m

from crossview_loc import Camera, Localizer, build_pack, load_config
from crossview_loc.flights.rendered import Conditions, RenderedFlight
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.pose import Pose
from crossview_loc.geo.terrain import Terrain
from crossview_loc.maps.landscape import write_landscape
from crossview_loc.maps.raster import open_raster


def hills_m(east_m, north_m):
    """80 m from valley to top, with slopes of up to 20 degrees."""
    return 600 + 25 * np.sin(east_m / 90) * np.cos(north_m / 120) + 15 * np.sin(north_m / 60 + 1)


def sampled(pixel_m):
    steps_m = np.arange(-400, 401, pixel_m)
    return hills_m(steps_m, -steps_m[:, None]).astype(np.float32)


def write_hills(raster, path, pixel_m=10):
    values, edge_m = sampled(pixel_m), 400 + pixel_m / 2
    with open_raster(raster) as imagery:
        place = {
            "crs": imagery.frame.crs,
            "transform": from_origin(-edge_m, edge_m, pixel_m, pixel_m),
        }
    with rasterio.open(path, "w", "GTiff", *values.shape, 1, dtype="float32", **place) as dataset:
        dataset.write(values, 1)
    return path


def over_hills(raster, frames, pitch_deg):
    """Level flight, 720 m above the sea."""
    random, poses = np.random.default_rng(0), []
    for east_m, north_m in random.uniform(-130, 130, (frames, 2)).tolist():
        height_agl_m = 720 - float(hills_m(east_m, north_m))
        poses.append(Pose(east_m, north_m, height_agl_m, random.uniform(0, 360), pitch_deg, 0))
    light, terrain = (
        Conditions((1.1, 0.9, 0.8), 1.2, 1.0, 3),
        Terrain(Grid(-400, 400, 2), sampled(2)),
    )
    return RenderedFlight(raster, poses, Camera.from_hfov(640, 360, 72), light, terrain=terrain)


def as_recorded(frames, poses, datum_m):
    for frame, pose in zip(frames, poses, strict=False):
        above_sea_m = pose.height_agl_m + hills_m(pose.east_m, pose.north_m)
        yield replace(frame, height_agl_m=float(above_sea_m - datum_m))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        write_landscape(raster := Path(scratch, "map.tif"), seed=5)
        dem = write_hills(raster, Path(scratch, "dem.tif"), pixel_m=25)
        flat = build_pack(raster, Path(scratch, "flat.cvmap"), (70, 250))
        hilly = build_pack(raster, Path(scratch, "hilly.cvmap"), (70, 250), dem=dem)
        for pitch_deg in (-90, -45):
            flight = over_hills(raster, 40, pitch_deg)
            shots = list(flight)
            for name, pack, frames, datum in [
                ("no model", flat, shots, "ground"),
                ("model", hilly, shots, "ground"),
                ("model, above the sea", hilly, as_recorded(shots, flight.poses, 0), "sea"),
            ]:
                config = load_config(None, {"each_frame": True, "height_datum": datum})
                estimates = list(map(Localizer(pack, config).locate, frames))
                errors_m = misses_m(estimates, flight.truth())
                stated_m = [e.position.error_m if e.position else 0 for e in estimates]
                print(
                    f"pitch {pitch_deg}, {name}: {np.isfinite(errors_m).sum()} of 40 fixed, "
                    f"median {np.nanmedian(errors_m):.1f} m, worst {np.nanmax(errors_m):.1f} m, "
                    f"{(errors_m > stated_m).sum()} outside error_m"
                )


if __name__ == "__main__":
    main()
