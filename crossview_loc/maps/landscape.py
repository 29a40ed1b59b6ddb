"""An invented landscape of fields, roads, houses and trees, for rendered flights."""

from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.transform import from_origin

from crossview_loc.geo.camera import Image

_FIELDS_RGB = ((96, 124, 66), (128, 140, 78), (166, 150, 104), (122, 100, 72), (78, 108, 62))
_ROOFS_RGB = ((168, 84, 62), (186, 182, 176), (92, 96, 106), (222, 218, 206), (128, 72, 58))
# Open sea, so that nobody takes it for a real place.
_CRS, _WEST_M, _NORTH_M = "EPSG:32626", 430_000.0, 5_000_000.0


def write_landscape(path: Path, side_m: float = 800, pixel_m: float = 0.4, seed: int = 0) -> None:
    """Draw a square landscape, and save it as a GeoTIFF."""
    side_px, random = round(side_m / pixel_m), np.random.default_rng(seed)
    image = _fields(side_px, pixel_m, random)
    for _ in range(max(3, round(side_m / 70))):
        _street(image, pixel_m, random)
    for grove_px in random.uniform(0, side_px, (round(side_m**2 / 2500), 2)):
        for place_px in random.normal(grove_px, 9 / pixel_m, (random.integers(1, 14), 2)):
            radius_px = round(random.uniform(2, 5) / pixel_m)
            crown_rgb = (np.array([48, 84, 44]) * random.uniform(0.8, 1.3)).tolist()
            for offset_px, colour in ((1.5 / pixel_m, (30, 40, 32)), (0, crown_rgb)):
                centre_px = (place_px + offset_px).astype(int).tolist()
                cv2.circle(image, centre_px, radius_px, colour, cv2.FILLED, cv2.LINE_AA)
    shade = np.ones((side_px, side_px), np.float32)
    for grain_m in (1, 4, 20):
        noise = random.standard_normal((round(side_m / grain_m) + 2,) * 2, np.float32)
        shade += 0.04 * cv2.resize(noise, shade.shape, interpolation=cv2.INTER_CUBIC)
    bands = np.clip(image.transpose(2, 0, 1) * shade, 0, 255).astype(np.uint8)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=side_px,
        height=side_px,
        count=3,
        dtype="uint8",
        crs=_CRS,
        transform=from_origin(_WEST_M, _NORTH_M, pixel_m, pixel_m),
        tiled=True,
        compress="deflate",
    ) as dataset:
        dataset.write(bands)


def _fields(side_px: int, pixel_m: float, random: np.random.Generator) -> Image:
    image = np.zeros((side_px, side_px, 3), np.uint8)
    parcels = cv2.Subdiv2D((0, 0, side_px, side_px))
    for x_px, y_px in random.uniform(0, side_px - 1, (4 + round((side_px * pixel_m / 70) ** 2), 2)):
        parcels.insert((x_px, y_px))
    for parcel in parcels.getVoronoiFacetList([])[0]:
        outline_px = np.asarray(parcel).astype(np.int32)
        colour = (random.choice(_FIELDS_RGB) * random.uniform(0.85, 1.15)).tolist()
        cv2.fillConvexPoly(image, outline_px, colour)
        cv2.polylines(image, [outline_px], True, (62, 82, 50), max(1, round(1.5 / pixel_m)))
    return image


def _street(image: Image, pixel_m: float, random: np.random.Generator) -> None:
    """A winding road with houses along it."""
    step_px = 20 / pixel_m
    count = round(len(image) / step_px)
    bearings_rad = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.12, count))
    steps_px = step_px * np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad)])
    points_px = np.cumsum(steps_px, axis=0)
    points_px += random.uniform(0, len(image), 2) - points_px[count // 2]
    for width_m, colour in ((8, (176, 170, 156)), (6, (104, 104, 108))):
        line_px = [points_px.astype(np.int32)]
        cv2.polylines(image, line_px, False, colour, round(width_m / pixel_m), cv2.LINE_AA)
    for point_px, (dx_px, dy_px), bearing_rad in zip(
        points_px, steps_px, bearings_rad, strict=True
    ):
        for side in (-1, 1):
            if random.random() < 0.55:
                centre_px = point_px + side * random.uniform(0.7, 1.1) * np.array([-dy_px, dx_px])
                size_px = (random.uniform(7, 17, 2) / pixel_m).tolist()
                corners_px = cv2.boxPoints((centre_px.tolist(), size_px, np.degrees(bearing_rad)))
                roof_rgb = random.choice(_ROOFS_RGB).tolist()
                for offset_px, paint in ((2 / pixel_m, [38, 42, 44]), (0, roof_rgb)):
                    outline_px = (corners_px + offset_px).astype(np.int32)
                    cv2.fillConvexPoly(image, outline_px, paint, cv2.LINE_AA)
