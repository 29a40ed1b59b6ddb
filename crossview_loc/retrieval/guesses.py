"""What every retriever tries for a frame: its likely attitudes and heights, on suitable levels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from crossview_loc.errors import NoFixError
from crossview_loc.geo.camera import Camera
from crossview_loc.geo.ground_view import area_m2, check_looks_down, footprint_m
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import LEVEL_STEP, VIEW_AREA_PX, Level, MapPack
from crossview_loc.records import Frame

TOP_K = 5
_PITCHES_DEG = (-90.0, -65.0, -45.0)


def guesses(frame: Frame, mount_pitch_deg: float, heading_step_deg: int) -> Iterator[list[Pose]]:
    """Sets of attitudes to try, cheapest first. A recorded heading is only a hint."""
    known = frame.attitude

    def poses(pitch_deg: float, turns_deg: Sequence[float]) -> list[Pose]:
        heading_deg, roll_deg = known.heading_deg or 0.0, known.roll_deg or 0.0
        return [
            Pose(0, 0, 1, heading_deg + turn_deg, pitch_deg, roll_deg) for turn_deg in turns_deg
        ]

    all_round_deg = range(0, 360, heading_step_deg)
    others_deg = [pitch for pitch in _PITCHES_DEG if abs(pitch - mount_pitch_deg) > 10]
    pitches_deg = [mount_pitch_deg, *others_deg] if known.pitch_deg is None else [known.pitch_deg]
    if known.heading_deg is None:
        yield from (poses(pitch_deg, all_round_deg) for pitch_deg in pitches_deg)
    else:
        yield from (poses(pitch_deg, [0]) for pitch_deg in pitches_deg)
        yield poses(pitches_deg[0], all_round_deg[1:])


def heights_to_search(
    pack: MapPack, camera: Camera, pose: Pose, range_agl_m: tuple[float, float]
) -> list[tuple[float, Level]]:
    """Heights that span a range, each with its level. They are a level apart, so that one
    drawing of the frame serves them all."""
    low_m, high_m = range_agl_m
    count = max(1, math.ceil(math.log(high_m / low_m, LEVEL_STEP) - 1e-6))
    first_m = math.sqrt(low_m * high_m) / LEVEL_STEP ** ((count - 1) / 2)
    found, faults = [], []
    for height_agl_m in (first_m * LEVEL_STEP**power for power in range(count)):
        try:
            level = level_to_search(pack, camera, replace(pose, height_agl_m=height_agl_m))
            found.append((height_agl_m, level))
        except NoFixError as fault:
            faults.append(fault)
    if not found:
        raise faults[0]
    return found


def level_to_search(pack: MapPack, camera: Camera, pose: Pose) -> Level:
    check_looks_down(pose)
    level = pack.level_for(camera, pose)
    view_area_px = area_m2(footprint_m(camera, pose)) / level.grid.pixel_m**2
    if view_area_px < VIEW_AREA_PX / 12:
        raise NoFixError("too low for this map's resolution")
    if view_area_px > VIEW_AREA_PX * 6:
        raise NoFixError("too high for this pack: rerun `crossview map` with --heights")
    return level
