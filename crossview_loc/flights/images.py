"""Decoding JPEG, PNG and their like."""

from collections.abc import Buffer
from pathlib import Path

import cv2
import numpy as np

from crossview_loc.errors import NoFixError
from crossview_loc.geo.camera import Image


def decode_image(data: Buffer) -> Image:
    try:
        image = cv2.imdecode(np.frombuffer(memoryview(data), np.uint8), cv2.IMREAD_COLOR_RGB)
    except cv2.error:
        image = None
    if image is None:
        raise NoFixError("corrupt image")
    return np.asarray(image, np.uint8)


def read_image(path: Path) -> Image:
    try:
        return decode_image(path.read_bytes())
    except (OSError, ValueError) as error:
        raise NoFixError("image file is missing or unreadable") from error
