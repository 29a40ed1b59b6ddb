"""A frame's ground view as templates for the search."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crossview_loc.geo.grid import Grid
from crossview_loc.geo.ground_view import ground_view
from crossview_loc.geo.pose import Pose, project
from crossview_loc.maps.places import PLACE_CELLS, TEMPLATE_SIDE, smoothed
from crossview_loc.records import Frame
from crossview_loc.runtime.descriptor import CELL_PX, Cells, describe
from crossview_loc.runtime.network import Network

# The network runs once for each 45 degrees. Its cells are then turned and scaled, which is free.
HEADING_STEP_DEG = 45
_TURNS_DEG = (-15.0, 0.0, 15.0)
_SCALES = (0.82, 1.0, 1.2)
_STEPS = np.arange(TEMPLATE_SIDE) - TEMPLATE_SIDE // 2
_TEMPLATE_STEPS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)


@dataclass(frozen=True, slots=True)
class Template:
    """`offset` is the aircraft about the template's centre, in pixels, so it suits any level."""

    cells: Cells
    offset: Pose

    def pose_at(self, east_m: float, north_m: float, pixel_m: float) -> Pose:
        return replace(
            self.offset,
            east_m=east_m + pixel_m * self.offset.east_m,
            north_m=north_m + pixel_m * self.offset.north_m,
            height_agl_m=pixel_m * self.offset.height_agl_m,
        )


def templates_of(
    network: Network, frame: Frame, attitude: Pose, height_px: float
) -> list[Template]:
    """Turned and scaled copies of one view."""
    pose = replace(attitude, height_agl_m=height_px)
    view = ground_view(frame.image, frame.camera, pose, Grid(0, 0, 1), 1)
    cells = smoothed(describe(network, view.image, view.seen))
    centre = np.argwhere(view.seen[::CELL_PX, ::CELL_PX]).mean(axis=0)[::-1]
    east_px, north_px = -project(view.grid.every(CELL_PX).ground_from_pixel, centre[None])[0]
    templates = []
    for turn_deg in _TURNS_DEG:
        cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
        for scale in _SCALES:
            offset = replace(
                pose,
                east_m=float(scale * (cos * east_px + sin * north_px)),
                north_m=float(scale * (cos * north_px - sin * east_px)),
                height_agl_m=height_px * scale,
                heading_deg=(pose.heading_deg + turn_deg) % 360,
            )
            back = np.array([[cos, -sin], [sin, cos]]) * PLACE_CELLS / scale
            source = (_TEMPLATE_STEPS @ back + centre).astype(np.float32)
            turned = cv2.remap(cells, source.reshape(TEMPLATE_SIDE, -1, 2), None, cv2.INTER_LINEAR)
            templates.append(Template(turned / (np.linalg.norm(turned) + np.float32(1e-6)), offset))
    return templates
