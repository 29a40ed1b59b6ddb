"""Finding one frame's points in the next: by flow if they are close, else by descriptors."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Camera, Image
from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import footprint_m, mask_of, square_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.rerank.matchers import ClassicMatcher, Features

_CORNERS = 150
_CORNER_SPACINGS = 28  # Across the image's longer side.
_FLOW_WINDOW_PX, _FLOW_LEVELS = (15, 15), 4
_VIEW_PX = 448
_IMAGE_GRID = Grid(0, 0, 1)

type Points = NDArray[np.float64]


def corners(grey: Image, camera: Camera, pose: Pose) -> Points:
    """Pixels worth following, on ground that is not too near the horizon."""
    outline_px = project(pose.image_from_ground(camera), footprint_m(camera, pose))
    # Half the size costs a quarter, and flow needs no exact corner.
    small = cv2.pyrDown(grey)
    mask = mask_of(outline_px * (0.5, -0.5), _IMAGE_GRID, small.shape[::-1]).view(np.uint8)
    spacing_px = max(small.shape) / _CORNER_SPACINGS
    found = cv2.goodFeaturesToTrack(small, _CORNERS, 0.005, spacing_px, mask=mask)
    return np.zeros((0, 2)) if found is None else 2 * found.reshape(-1, 2).astype(np.float64)


def flow(before: Image, after: Image, points_px: Points) -> tuple[Points, NDArray[np.bool_]]:
    """Where each point went, and whether it was found."""
    start_px = points_px.astype(np.float32)
    moved_px, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, start_px, start_px.copy(), winSize=_FLOW_WINDOW_PX, maxLevel=_FLOW_LEVELS
    )
    moved_px = np.asarray(moved_px, np.float64).reshape(-1, 2)
    margin_px = _FLOW_WINDOW_PX[0] // 2
    inside = (margin_px <= moved_px) & (moved_px < np.subtract(after.shape[::-1], margin_px))
    return moved_px, (found.ravel() > 0) & inside.all(axis=1)


@dataclass(frozen=True, slots=True)
class Description:
    features: Features
    image_from_view: NDArray[np.float64]


class Describer:
    """SIFT on views from above, which stay alike when an oblique camera turns."""

    def __init__(self) -> None:
        # Bare fields have little contrast, and the strongest 1,200 are kept anyway.
        self._matcher = ClassicMatcher(cv2.SIFT.create(1200, contrastThreshold=0.004), cv2.NORM_L2)

    def describe(self, image: Image, camera: Camera, pose: Pose) -> Description:
        pixel_m = float(np.ptp(footprint_m(camera, pose), axis=0).max()) / _VIEW_PX
        view = square_view(image, camera, pose, pixel_m, _VIEW_PX)
        image_from_view = pose.image_from_ground(camera) @ view.grid.ground_from_pixel
        return Description(self._matcher.features(view.rgba), image_from_view)

    def match(self, before: Description, after: Description) -> tuple[Points, Points]:
        """Matching pixels of the two frames."""
        before_px, after_px = self._matcher.match(before.features, after.features)
        return project(before.image_from_view, before_px), project(after.image_from_view, after_px)
