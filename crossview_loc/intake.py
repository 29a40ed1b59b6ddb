"""The first step for every frame: refuse what cannot be located, and rectify the rest."""

import math
from dataclasses import astuple, replace

import cv2
import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.camera import Image, rectify
from crossview_loc.records import BadFrame, Frame

_HEIGHTS_AGL_M = (1.0, 30_000.0)
_MIN_SIDE_PX = 64
_MIN_CONTRAST = 1.0  # In grey levels: only sensor noise is left below it.
# Real frames measure over 0.5, and those blurred by 1% of their width about 0.13.
_MIN_SHARPNESS = 0.17
_THUMBNAIL_PX = 160


class Intake:
    def __init__(self, config: Config | None = None) -> None:
        self._config = config or Config()
        self._previous_time_s = -math.inf

    def admit(self, frame: Frame | BadFrame) -> Frame:
        """The frame as a small pinhole image, which is what every later stage takes."""
        if frame.time_s is not None:
            # Against the previous stamp, not the latest, so one wild stamp costs one frame.
            previous_time_s, self._previous_time_s = self._previous_time_s, frame.time_s
            if frame.time_s < previous_time_s:
                raise NoFixError("stamp went backwards")
        if isinstance(frame, BadFrame):
            raise NoFixError(frame.reason)
        frame = self._completed(frame)
        if math.isfinite(frame.height_agl_m) and self._config.height_datum != "ground":
            frame = replace(frame, height_agl_m=math.nan, altitude_m=frame.height_agl_m)
        elif frame.height_agl_m < _HEIGHTS_AGL_M[0] or frame.height_agl_m > _HEIGHTS_AGL_M[1]:
            raise NoFixError("height is not that of a flight")
        shape = frame.camera.height_px, frame.camera.width_px, 3
        if frame.image.shape != shape or frame.image.dtype != np.uint8:
            raise NoFixError("image is not 8-bit RGB of the camera's size")
        if min(shape[:2]) < _MIN_SIDE_PX:
            raise NoFixError("image is too small")

        image, camera = rectify(frame.image, frame.camera)
        _check_detail(image)
        return replace(frame, image=image, camera=camera)

    def _completed(self, frame: Frame) -> Frame:
        """What is not finite is unknown, unless the settings fill it in."""
        height_m, pitch_deg = self._config.height_m or math.nan, self._config.pitch_deg
        angles_deg = (a if a is None or math.isfinite(a) else None for a in astuple(frame.attitude))
        known = Attitude(*angles_deg)
        if known.pitch_deg is None and pitch_deg:
            known = Attitude(known.heading_deg, pitch_deg, known.roll_deg or 0.0)
        height_m = frame.height_agl_m if math.isfinite(frame.height_agl_m) else height_m
        return replace(frame, height_agl_m=height_m, attitude=known)


def _check_detail(image: Image) -> None:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    scale = _THUMBNAIL_PX / max(grey.shape)
    size_px = [max(4, round(side * scale)) for side in grey.shape[::-1]]
    fine = cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA)
    if fine.std() < _MIN_CONTRAST:
        raise NoFixError("blank image")
    coarse = cv2.resize(fine, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    if cv2.Laplacian(fine, -1).std() < _MIN_SHARPNESS * cv2.Laplacian(coarse, -1).std():
        raise NoFixError("blurred image")
