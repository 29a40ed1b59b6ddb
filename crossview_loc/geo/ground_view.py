"""A frame redrawn as the map would show it: from straight above, north up."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.errors import NoFixError
from crossview_loc.geo.attitude import enu_from_optical
from crossview_loc.geo.camera import Camera, Image, shrink
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.pose import Pose, project
from crossview_loc.geo.terrain import Terrain

# Near the horizon, relief and tilt errors displace the ground by more than matching bears. A view
# stops 32 degrees below it, or up to 20 where it would otherwise span too few pixels.
_RANGES_PER_HEIGHT = 1 / np.tan(np.radians([32.0, 20.0]))
_WANTED_RANGE_PX = 270
# Higher up, so little of the image is used that it matches its ground under a false attitude too.
_MIN_DOWNWARD = np.sin(np.radians(24.0))
_RIM_ANGLES_RAD = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_RIM = np.column_stack([np.cos(_RIM_ANGLES_RAD), np.sin(_RIM_ANGLES_RAD)])
_MAX_SIDE_PX = 768
_SHARE_PX = 96
_DRAPE_STEP_PX = 4


@dataclass(frozen=True, slots=True)
class GroundView:
    image: Image
    seen: NDArray[np.bool_]
    grid: Grid
    corner_px: tuple[int, int]  # Where it starts on the grid that it was drawn on.

    @property
    def rgba(self) -> Image:
        return np.dstack([self.image, self.seen * np.uint8(255)])


def check_looks_down(pose: Pose) -> None:
    if -enu_from_optical(0, pose.pitch_deg, pose.roll_deg)[2, 2] < _MIN_DOWNWARD:
        raise NoFixError("the camera does not look at the ground, or only near the horizon")


def footprint_m(camera: Camera, pose: Pose, pixel_m: float = 0) -> NDArray[np.float64]:
    """The convex outline, (n, 2) east and north, of the usable ground in view."""
    range_m = np.clip(_WANTED_RANGE_PX * pixel_m, *(_RANGES_PER_HEIGHT * pose.height_agl_m))
    outline_m = _RIM * range_m + (pose.east_m, pose.north_m)
    x, y, depth = pose.image_from_ground(camera)
    right_px, bottom_px = camera.width_px - 1, camera.height_px - 1
    for edge in (x, y, right_px * depth - x, bottom_px * depth - y):
        outline_m = _clip(outline_m, edge)
    if len(outline_m) < 3:
        raise NoFixError("the camera does not look at the ground")
    return outline_m


def area_m2(outline_m: NDArray[np.float64]) -> float:
    return cv2.contourArea((outline_m - outline_m[0]).astype(np.float32))


def centroid_m(outline_m: NDArray[np.float64]) -> NDArray[np.float64]:
    moments = cv2.moments((outline_m - outline_m[0]).astype(np.float32))
    return outline_m[0] + np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1e-9)


def overlap(outline_a_m: NDArray[np.float64], outline_b_m: NDArray[np.float64]) -> float:
    """The intersection over union of two convex outlines."""
    a, b = ((outline - outline_a_m[0]).astype(np.float32) for outline in (outline_a_m, outline_b_m))
    shared_m2 = cv2.intersectConvexConvex(a, b)[0]
    return shared_m2 / (cv2.contourArea(a) + cv2.contourArea(b) - shared_m2)


def new_share(outline_m: NDArray[np.float64], seen_m: Iterable[NDArray[np.float64]]) -> float:
    """The share of an outline's ground that none of the others has."""
    window, own = _thumbnail(outline_m)
    new = own.copy()
    for other_m in seen_m:
        new &= ~mask_of(other_m, window, own.shape)
    return float(new.sum() / own.sum())


def ground_view(
    image: Image,
    camera: Camera,
    pose: Pose,
    grid: Grid,
    align_px: int,
    terrain: Terrain | None = None,
    zoom: float = 1,
) -> GroundView:
    """Draw a pinhole image on a window of `grid` whose corner is a multiple of `align_px`.

    It shows the ground that it would on a grid `zoom` times coarser.
    """
    outline_m = footprint_m(camera, pose, zoom * grid.pixel_m)
    draped_m = terrain.draped_m(pose, outline_m) if terrain else outline_m
    outline_px = project(grid.pixel_from_ground, draped_m)
    low_px, high_px = outline_px.min(axis=0), outline_px.max(axis=0)
    excess_px = np.maximum(high_px - low_px - _MAX_SIDE_PX, 0) / 2
    corner_px = np.round((low_px + excess_px) / align_px).astype(int) * align_px
    width_px, height_px = np.maximum(np.ceil(high_px - excess_px - corner_px), 1).astype(int)
    column, row = corner_px.tolist()
    window = grid.window(column, row)
    view, seen = _draw(image, camera, pose, outline_m, window, (width_px, height_px), terrain)
    return GroundView(view, seen, window, (column, row))


def square_view(
    image: Image, camera: Camera, pose: Pose, pixel_m: float, side_px: int
) -> GroundView:
    """Draw a pinhole image on a square about the middle of the ground that it shows."""
    outline_m = footprint_m(camera, pose, pixel_m)
    window = square_about(centroid_m(outline_m), pixel_m, side_px)
    view, seen = _draw(image, camera, pose, outline_m, window, (side_px, side_px))
    return GroundView(view, seen, window, (0, 0))


def square_about(centre_m: NDArray[np.float64], pixel_m: float, side_px: int) -> Grid:
    east_m, north_m = centre_m.tolist()
    return Grid(east_m, north_m, pixel_m).window((1 - side_px) / 2, (1 - side_px) / 2)


def mask_of(
    outline_m: NDArray[np.float64], window: Grid, size_px: tuple[int, int]
) -> NDArray[np.bool_]:
    mask = np.zeros(size_px[::-1], np.uint8)
    outline_px = project(window.pixel_from_ground, outline_m)
    cv2.fillConvexPoly(mask, np.round(outline_px).astype(np.int32), 1)
    return mask.view(np.bool_)


def _thumbnail(outline_m: NDArray[np.float64]) -> tuple[Grid, NDArray[np.bool_]]:
    """A small square about an outline, and the outline's mask on it."""
    low_m, high_m = outline_m.min(axis=0), outline_m.max(axis=0)
    window = square_about((low_m + high_m) / 2, (high_m - low_m).max() / _SHARE_PX, _SHARE_PX)
    return window, mask_of(outline_m, window, (_SHARE_PX, _SHARE_PX))


def _draw(
    image: Image,
    camera: Camera,
    pose: Pose,
    outline_m: NDArray[np.float64],
    window: Grid,
    size_px: tuple[int, int],
    terrain: Terrain | None = None,
) -> tuple[Image, NDArray[np.bool_]]:
    # Average first, or the warp would alias.
    image_area_px = area_m2(project(pose.image_from_ground(camera), outline_m))
    view_area_px = area_m2(project(window.pixel_from_ground, outline_m))
    image, camera = shrink(image, camera, np.sqrt(image_area_px / view_area_px) / 1.3)
    if terrain:
        return _drape(image, camera, pose, outline_m, window, size_px, terrain)
    view = cv2.warpPerspective(
        image,
        pose.image_from_ground(camera) @ window.ground_from_pixel,
        size_px,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(view, np.uint8), mask_of(outline_m, window, size_px)


def _drape(
    image: Image,
    camera: Camera,
    pose: Pose,
    outline_m: NDArray[np.float64],
    window: Grid,
    size_px: tuple[int, int],
    terrain: Terrain,
) -> tuple[Image, NDArray[np.bool_]]:
    """Ground that a hill hides is drawn all the same, and then matches nothing."""
    coarse_px = [-(-side // _DRAPE_STEP_PX) for side in size_px]
    middle_px = (_DRAPE_STEP_PX - 1) / 2
    coarse = window.window(middle_px, middle_px).every(_DRAPE_STEP_PX)
    points_m = project(coarse.ground_from_pixel, np.indices(coarse_px, np.float64).T.reshape(-1, 2))
    flat_m = terrain.flattened_m(pose, points_m)

    def sampled(picture: Image, pixel_from_ground: NDArray[np.float64], border: int) -> Image:
        places = project(pixel_from_ground, flat_m).reshape(*coarse_px[::-1], 2).astype(np.float32)
        fine = cv2.resize(places, None, fx=_DRAPE_STEP_PX, fy=_DRAPE_STEP_PX)
        fine = fine[: size_px[1], : size_px[0]].clip(-1e4, 1e4)
        return np.asarray(cv2.remap(picture, fine, None, cv2.INTER_LINEAR, borderMode=border))

    plane, mask = _thumbnail(outline_m)
    view = sampled(image, pose.image_from_ground(camera), cv2.BORDER_REPLICATE)
    return view, sampled(mask * np.uint8(255), plane.pixel_from_ground, cv2.BORDER_CONSTANT) > 200


def _clip(polygon: NDArray[np.float64], line: NDArray[np.float64]) -> NDArray[np.float64]:
    """The part of a convex polygon on the positive side of a line."""
    sides = (polygon @ line[:2] + line[2]).tolist()
    kept = []
    for index, side in enumerate(sides):
        if (side > 0) != (sides[index - 1] > 0):
            share = side / (side - sides[index - 1])
            kept.append(polygon[index] + share * (polygon[index - 1] - polygon[index]))
        if side > 0:
            kept.append(polygon[index])
    return np.array(kept).reshape(-1, 2)
