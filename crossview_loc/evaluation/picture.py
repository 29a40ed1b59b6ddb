"""A picture of a track on its map."""

from collections.abc import Sequence

import cv2
import numpy as np

from crossview_loc.evaluation.track import TrackRow
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.series import LatLon
from crossview_loc.geo.camera import Image
from crossview_loc.geo.pose import project
from crossview_loc.maps.pack import MapPack

_MAX_SIDE_PX = 1300
_FIX_RGB, _TRUTH_RGB = (255, 214, 0), (255, 255, 255)


def draw_track(pack: MapPack, track: Sequence[TrackRow], truth: Truth, title: str) -> Image:
    """The true path as a line, and each fix as a dot in the circle of its `error_m`."""
    levels = pack.manifest.levels
    level = next((x for x in levels if max(x.width_px, x.height_px) <= _MAX_SIDE_PX), levels[-1])
    image, _ = pack.picture(level, 0, 0, level.width_px, level.height_px)

    def pixel(place: LatLon) -> list[int]:
        ground_m = np.array([pack.frame.to_east_north_m(*place)])
        return [round(value) for value in project(level.grid.pixel_from_ground, ground_m)[0]]

    path_px = np.array(
        [pixel(place) for row in track if (place := truth.at(row.name, row.time_s))], np.int32
    )
    cv2.polylines(image, [path_px], False, _TRUTH_RGB, 2, cv2.LINE_AA)
    for row in track:
        if row.lat_lon_deg and row.error_m:
            for radius_px, width_px in (
                (round(row.error_m / level.grid.pixel_m), 2),
                (4, cv2.FILLED),
            ):
                cv2.circle(
                    image, pixel(row.lat_lon_deg), radius_px, _FIX_RGB, width_px, cv2.LINE_AA
                )
    image[:44] //= 4
    caption = f"{title}.  White: true path.  Yellow: fixes and their error_m."
    cv2.putText(image, caption, (12, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, _TRUTH_RGB, 1, cv2.LINE_AA)
    return image
