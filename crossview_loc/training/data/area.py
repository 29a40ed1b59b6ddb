"""Views over a packed map, rendered or real, paired with the tiles that they overlap."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.camera import Camera, Image
from crossview_loc.geo.ground_view import centroid_m, footprint_m, mask_of, overlap, square_about
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import Level, MapPack
from crossview_loc.maps.tiling import SIDE_PX, Tiling
from crossview_loc.training.data.split import SEMI_POSITIVE_IOU, Random, Shot, Split

TRAINING_STRIDE_PX = SIDE_PX // 2
MAX_TILES = 100_000
_VIEWS_PER_TILE, _MIN_VIEWS = 4, 6000
_OBLIQUE_SHARE = 0.25
_MARGIN_PX = 96
_KEPT_PICTURES = 256
# Sigmas of what a frame's record gets wrong: log height, then heading, pitch and roll in degrees.
_RECORD_SIGMAS = np.array([0.12, 7.0, 6.0, 3.0])


@dataclass(frozen=True, slots=True)
class Sighting:
    """A view, the ground that it truly shows, and the level that it is searched on."""

    shot: Shot
    outline_m: NDArray[np.float64]
    pack: MapPack
    level: Level


def reopened(pack: MapPack) -> MapPack:
    """The same pack, keeping more of its pictures decoded, as reading at random needs."""
    return MapPack(pack.path, _KEPT_PICTURES)


def pair_with_tiles(sightings: Iterable[Sighting], stride_px: int) -> Split:
    views: list[Shot] = []
    tiles: list[Shot] = []
    rows = []
    known: dict[tuple[MapPack, Level], tuple[Tiling, KDTree, int]] = {}
    for sighting in sightings:
        if (key := (sighting.pack, sighting.level)) not in known:
            tiling = Tiling.of(*key, stride_px)
            known[key] = tiling, KDTree(tiling.centres_m()), len(tiles)
            tiles += _tile_shots(sighting.pack, tiling, stride_px)
        tiling, tree, first = known[key]
        near = sorted(tree.query_ball_point(centroid_m(sighting.outline_m), tiling.side_m))
        ious = {first + tile: overlap(sighting.outline_m, tiling.outline_m(tile)) for tile in near}
        views.append(sighting.shot)
        rows.append({tile: iou for tile, iou in ious.items() if iou > SEMI_POSITIVE_IOU})
    return Split.of(views, tiles, rows, north_up=True)


def rendered_sightings(
    pack: MapPack, heights_agl_m: Sequence[float], seed: int
) -> Iterator[Sighting]:
    """Views from all over the map, through common lenses, mostly straight down."""
    random = np.random.default_rng(seed)

    @functools.cache
    def tiling(level: Level) -> Tiling:
        return Tiling.of(pack, level, TRAINING_STRIDE_PX)

    lowest = pack.level_for(Camera.from_hfov(4, 3, 70), Pose(0, 0, heights_agl_m[0], 0, -90, 0))
    tiles = pack.manifest.area_m2 / (TRAINING_STRIDE_PX * lowest.grid.pixel_m) ** 2
    if tiles > MAX_TILES:
        raise CrossviewError(
            f"this map has {tiles:.0f} places at {heights_agl_m[0]:g} m, and training takes "
            f"{MAX_TILES}: crop it, or raise the lower of --heights"
        )
    for number in range(max(_MIN_VIEWS, round(_VIEWS_PER_TILE * tiles))):
        camera = Camera.from_hfov(640, int(random.choice([360, 427, 480])), random.uniform(55, 85))
        tilt_deg = random.uniform(0, 45 if random.random() < _OBLIQUE_SHARE else 12)
        height_agl_m = math.exp(random.uniform(*np.log(heights_agl_m)))
        pose = Pose(0, 0, height_agl_m, random.uniform(0, 360), tilt_deg - 90, 0)
        level = pack.level_for(camera, pose)
        if not len(places := tiling(level)):
            continue
        outline_m = footprint_m(camera, pose, level.grid.pixel_m)
        target_m = places.centres_m(random.integers(len(places), size=1))[0]
        shift_m = target_m + places.side_m * random.uniform(-0.25, 0.25, 2) - centroid_m(outline_m)
        pose = replace(pose, east_m=shift_m[0], north_m=shift_m[1])
        draw = functools.partial(_render, pack, level, camera, pose)
        yield Sighting(Shot(f"rendered {number}", draw), outline_m + shift_m, pack, level)


def misrecorded(pose: Pose, random: Random | None) -> Pose:
    if random is None:
        return pose
    log_height, *angles_deg = _RECORD_SIGMAS * random.standard_normal(4).clip(-2.5, 2.5)
    return replace(
        pose,
        height_agl_m=pose.height_agl_m * math.exp(log_height),
        heading_deg=pose.heading_deg + angles_deg[0],
        pitch_deg=pose.pitch_deg + angles_deg[1],
        roll_deg=pose.roll_deg + angles_deg[2],
    )


def _render(
    pack: MapPack, level: Level, camera: Camera, pose: Pose, random: Random | None
) -> Image:
    """What `square_view` would draw of a frame taken at `pose`, in one warp of the map."""
    recorded = misrecorded(pose, random)
    outline_m = footprint_m(camera, recorded, level.grid.pixel_m)
    window = square_about(centroid_m(outline_m), level.grid.pixel_m, SIDE_PX)
    map_from_view = (
        level.grid.pixel_from_ground
        @ np.linalg.inv(pose.image_from_ground(camera))
        @ recorded.image_from_ground(camera)
        @ window.ground_from_pixel
    )
    *centre, weight = map_from_view @ (SIDE_PX / 2, SIDE_PX / 2, 1)
    reach_px = SIDE_PX // 2 + _MARGIN_PX
    column, row = (round(value / weight) - reach_px for value in centre)
    view = cv2.warpPerspective(
        pack.rgba(level, column, row, 2 * reach_px, 2 * reach_px),
        np.array([[1, 0, -column], [0, 1, -row], [0, 0, 1]]) @ map_from_view,
        (SIDE_PX, SIDE_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    view[..., 3] *= mask_of(outline_m, window, (SIDE_PX, SIDE_PX))
    return np.asarray(view, np.uint8)


def _tile_shots(pack: MapPack, tiling: Tiling, stride_px: int) -> list[Shot]:
    def draw(tile: int, random: Random | None) -> Image:
        # The index has tiles between these, which the encoder must describe as well.
        reach_px = stride_px // 8
        shift_px = 0 if random is None else random.integers(-reach_px, reach_px + 1, 2)
        return tiling.draw(pack, tile, shift_px)

    return [
        Shot(
            f"{pack.manifest.source} {tiling.level.index} {tile}",
            functools.partial(draw, tile),
            pack.frame.to_lat_lon_deg(*centre_m),
        )
        for tile, centre_m in enumerate(tiling.centres_m().tolist())
    ]
