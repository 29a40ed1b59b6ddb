"""A copy of a JPEG with a position in its EXIF. The compressed picture stays as it is."""

import re
from pathlib import Path

from PIL.ExifTags import GPS, IFD
from PIL.Image import Exif
from PIL.TiffImagePlugin import IFDRational

from crossview_loc.files import atomic_write
from crossview_loc.flights.tags import BROKEN_TAGS, OWN_METHOD
from crossview_loc.images import opened
from crossview_loc.records import Position

_KEPT = GPS.GPSAltitudeRef, GPS.GPSAltitude, GPS.GPSTimeStamp, GPS.GPSDateStamp
# DJI repeats the position in the XMP, which some programs prefer.
_XMP_POSITION = re.compile(
    rb'drone-dji:Gps(?:Latitude|Longt?itude|Status)="[^"]*"'
    rb"|<(drone-dji:Gps(?:Latitude|Longt?itude|Status))>[^<]*</\1>"
)
_START, _JFIF = b"\xff\xd8", b"\xff\xe0"


def write_copy(photo: Path, copy: Path, position: Position) -> bool:
    """Whether it could, which takes a JPEG whose tags are whole."""
    if not (data := photo.read_bytes()).startswith(_START):
        return False
    with opened(photo) as image:
        old, xmp = image.info.get("exif"), image.info.get("xmp", b"")
        try:
            new = _segment(_placed(image.getexif(), position))
        except BROKEN_TAGS:
            return False
    data = data.replace(xmp, _XMP_POSITION.sub(lambda found: b" " * len(found[0]), xmp), 1)
    if old and _segment(old) in data:
        data = data.replace(_segment(old), new, 1)
    else:
        at = 4 + int.from_bytes(data[4:6]) if data[2:4] == _JFIF else 2
        data = data[:at] + new + data[at:]
    with atomic_write(copy) as file:
        file.write(data)
    return True


def _placed(exif: Exif, position: Position) -> bytes:
    kept = {tag: value for tag, value in exif.get_ifd(IFD.GPSInfo).items() if tag in _KEPT}
    exif[IFD.GPSInfo] = kept | {
        GPS.GPSVersionID: bytes([2, 3, 0, 0]),
        GPS.GPSLatitudeRef: "S" if position.lat_deg < 0 else "N",
        GPS.GPSLatitude: _sexagesimal(position.lat_deg),
        GPS.GPSLongitudeRef: "W" if position.lon_deg < 0 else "E",
        GPS.GPSLongitude: _sexagesimal(position.lon_deg),
        GPS.GPSHPositioningError: IFDRational(round(100 * position.error_m), 100),
        GPS.GPSProcessingMethod: b"ASCII\0\0\0" + OWN_METHOD.encode(),
    }
    return exif.tobytes()


def _segment(exif: bytes) -> bytes:
    return b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif


def _sexagesimal(angle_deg: float) -> tuple[IFDRational, ...]:
    minutes, parts = divmod(round(abs(angle_deg) * 3600e4), 600_000)
    return IFDRational(minutes // 60), IFDRational(minutes % 60), IFDRational(parts, 10_000)
