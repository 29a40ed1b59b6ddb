"""A track for other programs: GeoJSON, GPX, KML, and TUM for evo."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from scipy.spatial.transform import Rotation

from crossview_loc.evaluation.track import TrackRow
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights.logs.log import is_date
from crossview_loc.flights.series import LatLon
from crossview_loc.geo.attitude import enu_from_optical
from crossview_loc.geo.geodesy import LocalFrame
from crossview_loc.records import Status

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def exports(
    track: Sequence[TrackRow], truth: Truth | None, frame: LocalFrame | None
) -> dict[str, str]:
    """The text of each file, by its name. TUM's metres are in the map's `frame`."""
    texts = {"track.geojson": _geojson(track), "track.gpx": _gpx(track), "track.kml": _kml(track)}
    if frame:
        texts["track.tum"] = _tum(track, [row.lat_lon_deg for row in track], frame)
    if frame and truth:
        texts["truth.tum"] = _tum(track, [truth.at(row.name, row.time_s) for row in track], frame)
    return texts


def point_collection(points: Iterable[tuple[LatLon | None, dict[str, Any]]]) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": place and {"type": "Point", "coordinates": place[::-1]},
            "properties": properties,
        }
        for place, properties in points
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def _geojson(track: Sequence[TrackRow]) -> str:
    return point_collection(
        (
            place,
            {"file": row.name, "time": row.time_s, "error_m": row.error_m, "status": row.status},
        )
        for row in track
        if (place := row.lat_lon_deg)
    )


def _stretches(track: Sequence[TrackRow]) -> Iterator[list[tuple[TrackRow, LatLon]]]:
    """No line is drawn across frames that were lost."""
    for _, rows in groupby(track, lambda row: row.lat_lon_deg is None):
        if stretch := [(row, row.lat_lon_deg) for row in rows if row.lat_lon_deg]:
            yield stretch


def _gpx(track: Sequence[TrackRow]) -> str:
    namespace = "http://www.topografix.com/GPX/1/1"
    root = Element("gpx", version="1.1", creator="crossview_loc", xmlns=namespace)
    path = SubElement(root, "trk")
    for stretch in _stretches(track):
        segment = SubElement(path, "trkseg")
        for row, (lat_deg, lon_deg) in stretch:
            point = SubElement(segment, "trkpt", lat=f"{lat_deg:.8f}", lon=f"{lon_deg:.8f}")
            if row.time_s and is_date(row.time_s):
                SubElement(point, "time").text = datetime.fromtimestamp(row.time_s, UTC).isoformat()
            SubElement(point, "name").text = row.name
            SubElement(point, "desc").text = _summary(row)
    return _xml(root)


def _kml(track: Sequence[TrackRow]) -> str:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    # The default balloon would show a name as HTML.
    balloon = SubElement(SubElement(document, "Style", id="fix"), "BalloonStyle")
    SubElement(balloon, "text").text = "$[description]"
    for stretch in _stretches(track):
        places = [f"{lon_deg:.8f},{lat_deg:.8f}" for _, (lat_deg, lon_deg) in stretch]
        if len(places) > 1:
            line = SubElement(SubElement(document, "Placemark"), "LineString")
            SubElement(line, "coordinates").text = " ".join(places)
        for (row, _), place in zip(stretch, places, strict=True):
            if row.status == Status.FIX:
                mark = SubElement(document, "Placemark")
                SubElement(mark, "name").text = row.name
                SubElement(mark, "description").text = _summary(row)
                SubElement(mark, "styleUrl").text = "#fix"
                SubElement(SubElement(mark, "Point"), "coordinates").text = place
    return _xml(root)


def _summary(row: TrackRow) -> str:
    return f"{row.status}, within {row.error_m or 0:.0f} m"


def _xml(root: Element) -> str:
    text = _NOT_IN_XML.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _tum(track: Sequence[TrackRow], places: Sequence[LatLon | None], frame: LocalFrame) -> str:
    """The camera's optical frame. Truth has only a position, so it borrows the rest."""
    rows = [
        (n, row, place) for n, (row, place) in enumerate(zip(track, places, strict=True)) if place
    ]
    if not rows:
        return ""
    angles_deg = zip(*(row.angles_deg or (0, -90, 0) for _, row, _ in rows), strict=True)
    turns = Rotation.from_matrix(enu_from_optical(*angles_deg)).as_quat().reshape(-1, 4)
    lines = []
    for (number, row, place), turn in zip(rows, turns, strict=True):
        time_s = number if row.time_s is None else row.time_s
        values = time_s, *frame.to_east_north_m(*place), row.height_agl_m or 0, *turn
        lines.append(" ".join(f"{value:.6f}" for value in values) + "\n")
    return "".join(lines)
