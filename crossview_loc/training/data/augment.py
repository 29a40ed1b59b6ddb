"""Changes to a training picture. All take and give square RGBA."""

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Image
from crossview_loc.training.data.split import Random

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def another_day(rgba: Image, random: Random) -> Image:
    """The same ground in another season and light, with things moved, through another camera."""
    side_px = len(rgba)
    image = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
    # Buildings lean differently from each viewpoint.
    places = np.indices((side_px, side_px), np.float32)[::-1].transpose(1, 2, 0)
    places = places + _field(random, side_px, 12, 2) * random.uniform(0, side_px / 100)
    image = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    for _ in range(random.integers(6)):
        width, height = random.integers(side_px // 16, side_px // 4, 2)
        (left, from_left), (top, from_top) = (
            random.integers(side_px - s, size=2) for s in (width, height)
        )
        patch = image[from_top : from_top + height, from_left : from_left + width]
        image[top : top + height, left : left + width] = patch.copy()

    pixels = image.astype(np.float32) / 255
    saturation = random.uniform(0.3, 1.8)
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA + random.normal(0, 0.04, (3, 3))
    pixels = cv2.transform(pixels, mix)
    light = _field(random, side_px, int(random.integers(3, 16)), 1) * random.uniform(0, 0.25)
    tint = _field(random, side_px, int(random.integers(3, 10)), 3) * random.uniform(0, 0.07)
    pixels = pixels.clip(1e-3, 1) ** np.exp(light + tint + np.float32(random.normal(0, 0.3)))
    mean = pixels.mean()
    pixels = (pixels - mean) * random.uniform(0.6, 1.6) + mean * random.uniform(0.8, 1.2)

    # Below zero this sharpens: a drone's picture is often crisper than the map.
    blurred = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.5) * side_px / 128)
    pixels += (blurred - pixels) * random.uniform(-1.5, 1)
    pixels += random.standard_normal((side_px, side_px, 1), np.float32) * random.uniform(0, 0.04)
    return np.dstack([(255 * pixels.clip(0, 1)).astype(np.uint8), rgba[..., 3]])


def reframed(rgba: Image, random: Random, max_turn_deg: float) -> Image:
    """The papers' changes: a flip, a turn and a crop."""
    side_px = len(rgba)
    centre_px = (side_px - 1) / 2
    turn_deg = random.uniform(-max_turn_deg, max_turn_deg)
    matrix = cv2.getRotationMatrix2D((centre_px, centre_px), turn_deg, 1)
    matrix[:, 2] = matrix[:, 2] + random.uniform(-0.04, 0.04, 2) * side_px
    source = cv2.flip(rgba, 1) if random.random() < 0.5 else rgba
    return np.asarray(
        cv2.warpAffine(source, matrix, (side_px, side_px), borderMode=cv2.BORDER_REFLECT), np.uint8
    )


def _field(random: Random, side_px: int, cells: int, channels: int) -> NDArray[np.float32]:
    coarse = random.standard_normal((cells, cells, channels), np.float32)
    smooth = cv2.resize(coarse, (side_px, side_px))
    return np.asarray(smooth, np.float32).reshape(side_px, side_px, channels)
