"""What every retriever tries for a frame: its likely attitudes, on the level that suits them."""

from collections.abc import Iterator, Sequence

from crossview_loc.errors import NoFixError
from crossview_loc.geo.ground_view import area_m2, footprint_m
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.pack import VIEW_AREA_PX, Level, MapPack
from crossview_loc.records import Frame

TOP_K = 5
_PITCHES_DEG = (-90.0, -65.0, -45.0)


def guesses(frame: Frame, mount_pitch_deg: float, heading_step_deg: int) -> Iterator[list[Pose]]:
    """Sets of attitudes to try, cheapest first. A recorded heading is only a hint."""
    known = frame.attitude

    def poses(pitch_deg: float, turns_deg: Sequence[float]) -> list[Pose]:
        heading_deg, roll_deg = known.heading_deg or 0.0, known.roll_deg or 0.0
        return [
            Pose(0, 0, frame.height_agl_m, heading_deg + turn_deg, pitch_deg, roll_deg)
            for turn_deg in turns_deg
        ]

    all_round_deg = range(0, 360, heading_step_deg)
    others_deg = [pitch for pitch in _PITCHES_DEG if abs(pitch - mount_pitch_deg) > 10]
    pitches_deg = [mount_pitch_deg, *others_deg] if known.pitch_deg is None else [known.pitch_deg]
    if known.heading_deg is None:
        yield from (poses(pitch_deg, all_round_deg) for pitch_deg in pitches_deg)
    else:
        yield from (poses(pitch_deg, [0]) for pitch_deg in pitches_deg)
        yield poses(pitches_deg[0], all_round_deg[1:])


def level_to_search(pack: MapPack, frame: Frame, pose: Pose) -> Level:
    level = pack.level_for(frame.camera, pose)
    view_area_px = area_m2(footprint_m(frame.camera, pose)) / level.grid.pixel_m**2
    if view_area_px < VIEW_AREA_PX / 12:
        raise NoFixError("too low for this map's resolution")
    if view_area_px > VIEW_AREA_PX * 6:
        raise NoFixError("too high for this pack: rerun `crossview map` with --heights")
    return level
