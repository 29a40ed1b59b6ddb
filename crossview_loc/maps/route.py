"""A route from GeoJSON, KML, GPX or a QGroundControl plan."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import shapely
from defusedxml.ElementTree import fromstring
from shapely.errors import ShapelyError
from shapely.geometry import shape

from crossview_loc.errors import CrossviewError

# MAVLink's commands that the aircraft flies to. A region of interest has a position too.
_FLOWN = {16, 17, 18, 19, 21, 22, 31, 82, 84, 85}
_RETURN_HOME = 20

type Line = list[tuple[float, float]]


def read_route(path: Path) -> shapely.Geometry:
    """Its lines and polygons in longitude and latitude or, failing those, its points in order."""
    try:
        parts = shapely.get_parts([one for one in _shapes(path) if not one.is_empty])
    except (
        ParseError,
        ShapelyError,
        zipfile.BadZipFile,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise CrossviewError(
            f"cannot read {path} as a route: give GeoJSON, KML, KMZ, GPX or a QGroundControl plan"
        ) from error
    points_deg = shapely.get_coordinates(parts)
    if not len(points_deg):
        raise CrossviewError(f"{path} holds no line, polygon or point: draw the route in it")
    if not (np.abs(points_deg) <= (360, 90)).all():
        raise CrossviewError(f"{path} is not in degrees, longitude first: export it in EPSG:4326")
    if (shapely.get_dimensions(parts) == 0).all():
        return _line(points_deg.tolist())
    return shapely.GeometryCollection(list(parts))


def _shapes(path: Path) -> list[shapely.Geometry]:
    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            name = min(name for name in archive.namelist() if name.lower().endswith(".kml"))
            return list(_from_kml(fromstring(archive.read(name))))
    if path.suffix.lower() in (".kml", ".gpx"):
        read = _from_kml if path.suffix.lower() == ".kml" else _from_gpx
        return list(read(fromstring(path.read_bytes().lstrip())))
    document = json.loads(path.read_bytes())
    return (
        [_from_plan(document["mission"])] if "mission" in document else [*_from_geojson(document)]
    )


def _line(points_deg: Line) -> shapely.Geometry:
    return shapely.LineString(points_deg) if len(points_deg) != 1 else shapely.Point(*points_deg)


def _from_geojson(node: dict[str, Any]) -> Iterator[shapely.Geometry]:
    if node["type"] == "FeatureCollection":
        for feature in node["features"]:
            yield from _from_geojson(feature)
    elif geometry := node.get("geometry", node):
        yield shape(geometry)


def _from_kml(root: Element) -> Iterator[shapely.Geometry]:
    for element in root.iterfind(".//{*}coordinates/.."):
        text = re.sub(r"\s*,\s*", ",", element.findtext("{*}coordinates", ""))
        points_deg = [_lon_lat(point.split(",")) for point in text.split()]
        is_ring = element.tag.endswith("LinearRing")
        yield shapely.Polygon(points_deg) if is_ring else _line(points_deg)
    for track in root.iterfind(".//{*}Track"):
        yield _line([_lon_lat((one.text or "").split()) for one in track.iterfind("{*}coord")])


def _from_gpx(root: Element) -> Iterator[shapely.Geometry]:
    lines = [*root.iterfind(".//{*}trkseg"), *root.iterfind("{*}rte")]
    for line in [*map(list, lines), *([point] for point in root.iterfind("{*}wpt"))]:
        places = [point.attrib for point in line if "lat" in point.attrib]
        yield _line([_lon_lat([place["lon"], place["lat"]]) for place in places])


def _from_plan(mission: dict[str, Any]) -> shapely.Geometry:
    home = mission.get("plannedHomePosition") or [0, 0]
    places = [home[:2]]
    for item in mission["items"]:
        # A survey or a corridor scan holds its own waypoints.
        for one in item.get("TransectStyleComplexItem", {}).get("Items", [item]):
            if one.get("command") in _FLOWN:
                places.append(one.get("coordinate") or one["params"][4:6])
            elif one.get("command") == _RETURN_HOME:
                places.append(home[:2])
            places += one.get("polygon", [])
    return _line([(lon_deg, lat_deg) for lat_deg, lon_deg, *_ in places if lat_deg or lon_deg])


def _lon_lat(texts: list[str]) -> tuple[float, float]:
    return float(texts[0]), float(texts[1])
