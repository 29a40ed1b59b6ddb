"""A picture of a match, for a person to judge."""

import cv2
import numpy as np

from crossview_loc.geo.camera import Image
from crossview_loc.geo.ground_view import ground_view
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Frame


def draw_match(pack: MapPack, frame: Frame, pose: Pose, caption: str = "") -> Image:
    """The frame's ground view at `pose`, beside the same piece of the map."""
    level = pack.level_for(frame.camera, pose)
    view = ground_view(frame.image, frame.camera, pose, level.grid, 1, pack.terrain)
    height_px, width_px = view.seen.shape
    ground, valid = pack.picture(level, *view.corner_px, width_px, height_px)
    picture = np.hstack([view.image * view.seen[..., None], ground * valid[..., None]])
    if not caption:
        return picture
    picture = np.pad(picture, ((24, 0), (0, 0), (0, 0)))
    cv2.putText(
        picture, caption, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA
    )
    return picture
