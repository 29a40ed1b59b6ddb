"""The page's data, put into its template."""

import base64
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from string import Template
from typing import Any

import cv2
import numpy as np

from crossview_loc.errors import NoFixError
from crossview_loc.evaluation.metrics import Metrics
from crossview_loc.evaluation.track import TrackRow
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.series import LatLon
from crossview_loc.geo.camera import Image
from crossview_loc.geo.geodesy import LocalFrame
from crossview_loc.geo.pose import Pose
from crossview_loc.images import decode_image, encode_jpeg
from crossview_loc.maps.overview import overview
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Frame
from crossview_loc.report.album import Album, Snapshot
from crossview_loc.rerank.picture import draw_match

REPORT = "report.html"
_MARGIN_M = 250.0
_BACKDROP_PX = 2048
_PICTURE_AREA_PX = 640 * 280
_PICTURES_BYTES = 14_000_000


def report(
    track: Sequence[TrackRow],
    metrics: Metrics,
    truth: Truth | None,
    pack: MapPack | None,
    album: Album,
) -> str:
    found = [row.lat_lon_deg for row in track]
    frame = pack.frame if pack else LocalFrame(*next(filter(None, found), (0, 0)))
    true = [truth.at(row.name, row.time_s) if truth else None for row in track]
    found_m, true_m = _metres(frame, found), _metres(frame, true)
    reasons = {reason: number for number, reason in enumerate({row.reason: 0 for row in track})}
    data = {
        "summary": str(metrics),
        "credit": pack.manifest.credit if pack else "",
        "names": [row.name for row in track],
        "times": [row.time_s and round(row.time_s, 3) for row in track],
        "statuses": "".join(row.status[0] for row in track),
        "reasons": list(reasons),
        "reason": [reasons[row.reason] for row in track],
        "stated": [row.error_m and round(row.error_m, 1) for row in track],
        "degrees": [place and [round(value, 6) for value in place] for place in found],
        "found": found_m,
        "truth": true_m,
        "backdrop": pack and _backdrop(pack, [m for m in (*found_m, *true_m) if m]),
        "pictures": _pictures(track, pack, album),
    }
    script = files(__package__).joinpath("report.js").read_text("utf-8")
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        # With no `<` in it, no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _metres(frame: LocalFrame, places: Sequence[LatLon | None]) -> list[list[float] | None]:
    places_deg = np.array([place or (np.nan, np.nan) for place in places]).reshape(-1, 2)
    places_m = np.column_stack(frame.to_east_north_m(*places_deg.T)).round(1)
    is_known = np.isfinite(places_m).all(axis=1)
    return [m if known else None for m, known in zip(places_m.tolist(), is_known, strict=True)]


def _backdrop(pack: MapPack, places_m: list[list[float]]) -> dict[str, Any]:
    bounds_m = None
    if places_m:
        bounds_m = np.min(places_m, axis=0) - _MARGIN_M, np.max(places_m, axis=0) + _MARGIN_M
    rgba, grid = overview(pack, _BACKDROP_PX, bounds_m)
    corner = grid.window(-0.5, -0.5)
    return {
        "west": corner.west_m,
        "north": corner.north_m,
        "width": rgba.shape[1] * grid.pixel_m,
        "height": rgba.shape[0] * grid.pixel_m,
        "url": _url(rgba[..., :3] * (rgba[..., 3:] > 127)),
    }


def _pictures(track: Sequence[TrackRow], pack: MapPack | None, album: Album) -> dict[int, str]:
    pictures = {
        number: _url(_picture(track[number], pack, snapshot))
        for number, snapshot in album.snapshots.items()
        if number < len(track)
    }
    stride = sum(map(len, pictures.values())) // _PICTURES_BYTES + 1
    return dict(list(pictures.items())[::stride])


def _picture(row: TrackRow, pack: MapPack | None, snapshot: Snapshot) -> Image:
    image = decode_image(snapshot.jpeg)
    if pack and row.lat_lon_deg and row.height_agl_m and row.angles_deg:
        heading_deg, *tilt_deg = row.angles_deg
        heading_deg -= pack.frame.grid_north_deg(*row.lat_lon_deg)
        place_m = pack.frame.to_east_north_m(*row.lat_lon_deg)
        pose = Pose(*place_m, row.height_agl_m, heading_deg, *tilt_deg)
        with suppress(NoFixError):
            image = draw_match(pack, Frame(image, snapshot.camera), pose)
    scale = min(1, (_PICTURE_AREA_PX / image[..., 0].size) ** 0.5)
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale), np.uint8)


def _url(image: Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(image, 70)).decode()
