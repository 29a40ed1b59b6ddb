"""What the truth shows to be wrong with the inputs, rather than with the track."""

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.geodesy import LocalFrame, haversine_m
from crossview_loc.maps.pack import MapPack

type Places = NDArray[np.float64]

_NEAR_M = 2000.0
_SHIFTED_M = 30.0
_MIN_FIXES = 3
SWAPPED = "latitude and longitude are swapped, in the truth or in the map, so nothing was scored"


def of_map(true_deg: Places, pack: MapPack) -> str:
    """For all the true places, (n, 2)."""
    level = pack.manifest.levels[0]
    far = level.grid.window(level.width_px, level.height_px)
    low_m, high_m = (level.grid.west_m, far.north_m), (far.west_m, level.grid.north_m)
    origin_deg = pack.frame.origin_lat_deg, pack.frame.origin_lon_deg

    def is_near(places_deg: Places) -> bool:
        places_m = np.column_stack(pack.frame.to_east_north_m(*places_deg.T))
        return bool((np.hypot(*(places_m - np.clip(places_m, low_m, high_m)).T) < _NEAR_M).any())

    if is_near(true_deg):
        return ""
    if is_near(true_deg[:, ::-1]):
        return SWAPPED
    apart_km = haversine_m(true_deg[:, 0], true_deg[:, 1], *origin_deg).min() / 1e3
    return f"the map lies {apart_km:.1f} km from the truth: it is of another place, or misplaced"


def of_fixes(found_deg: Places, true_deg: Places) -> str:
    """For the located frames."""
    miss_m, swapped_miss_m = (
        np.median(haversine_m(*found_deg.T, *places_deg.T))
        for places_deg in (true_deg, true_deg[:, ::-1])
    )
    if swapped_miss_m < _NEAR_M < miss_m:
        return SWAPPED
    if len(found_deg) < _MIN_FIXES or miss_m < _SHIFTED_M:
        return ""
    frame = LocalFrame(*true_deg[0])
    misses_m = np.subtract(
        frame.to_east_north_m(*found_deg.T), frame.to_east_north_m(*true_deg.T)
    ).T
    east_m, north_m = shift_m = np.median(misses_m, axis=0)
    if not np.median(np.hypot(*(misses_m - shift_m).T)) < np.hypot(*shift_m) / 3:
        return ""
    return (
        f"the positions lie a steady {east_m:.0f} m east and {north_m:.0f} m north of the truth: "
        "the map is in the wrong place, unless GNSS was"
    )
