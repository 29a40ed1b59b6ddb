"""Tiles from an XYZ or WMS address that the user gives. The address may hold a key, so no more of
it than its host is ever written down."""

import email.utils
import hashlib
import logging
import math
import re
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from platformdirs import user_cache_path

from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.files import atomic_write
from crossview_loc.images import decode_image
from crossview_loc.maps.area import Area
from crossview_loc.maps.web_tiles import EQUATOR_M, Tile, tiles_over
from crossview_loc.parallel import run_all

MAX_TILES = 50_000
_CONNECTIONS = 2
_TRIES = 6
_FIRST_WAIT_S, _MAX_WAIT_S, _TIMEOUT_S = 0.5, 300.0, 30.0
_MAX_TILE_BYTES = 8 << 20
_TILE_PX = 256
_KEY = re.compile(r"(?<=[?&])(api_?key|key|(access_)?token|signature)=[^&]*", re.IGNORECASE)
_NO_TILE, _REFUSED, _LATER = (204, 404), (401, 403), (429, 503)


def host_of(address: str) -> str:
    with suppress(ValueError):
        if host := urlsplit(address).hostname:
            return host
    raise CrossviewError(
        "the map's address names no host: give one as https://HOST/{z}/{x}/{y}.jpg"
    )


def zoom_for(area: Area, pixel_m: float) -> int:
    """The first whose pixels are that small."""
    circle_m = EQUATOR_M * math.cos(math.radians(area.bounds_deg[1]))
    return math.ceil(math.log2(circle_m / _TILE_PX / pixel_m))


def download(address: str, area: Area, zoom: int, progress: bool = False) -> dict[Tile, Path]:
    """The area's tiles, in the user's cache. Those that are already there are not asked for."""
    if not 1 <= zoom <= 23:
        raise CrossviewError(f"--zoom is {zoom}: give 1 to 23")
    if area.bounds_deg[0] < -180 or area.bounds_deg[2] > 180:
        raise CrossviewError("a download cannot cross the date line: pack each side on its own")
    wanted = list(islice(tiles_over(area, zoom), MAX_TILES + 1))
    if len(wanted) > MAX_TILES:
        raise CrossviewError(
            f"the area takes over {MAX_TILES} tiles at zoom {zoom}: narrow it, or lower --zoom"
        )
    name = hashlib.sha256(_KEY.sub("", address).encode()).hexdigest()[:32]
    folder = user_cache_path("crossview_loc") / "tiles" / name
    files = {tile: folder.joinpath(*map(str, tile)) for tile in wanted}
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # It would log each address.
    headers = {"User-Agent": "crossview_loc"}
    with httpx2.Client(headers=headers, timeout=_TIMEOUT_S, follow_redirects=True) as client:
        server = _Server(client, address)
        jobs = [partial(server.save, *job) for job in files.items() if not job[1].exists()]
        run_all(jobs, _CONNECTIONS, "Downloading", progress)
    if not (found := {tile: file for tile, file in files.items() if file.exists()}):
        raise CrossviewError(
            f"{server.host} has no tile of the area at zoom {zoom}: check the address, or --zoom"
        )
    if missing := len(files) - len(found):
        logging.getLogger(__name__).warning(
            "%s lacks %d of the %d tiles, so the map has gaps", server.host, missing, len(files)
        )
    return found


class _Server:
    def __init__(self, client: httpx2.Client, address: str) -> None:
        self._client, self._address, self.host = client, address, host_of(address)
        self._quiet_until_s = 0.0  # Shared, so that every connection waits when one is told to.
        self._has_failed = threading.Event()

    def save(self, tile: Tile, file: Path) -> None:
        fault = ""
        for attempt in range(_TRIES):
            if self._has_failed.wait(self._quiet_until_s - time.monotonic()):
                return
            try:
                status, wait_s, data = self._ask(tile)
                if status in _NO_TILE:
                    return
                fault = f"status {status}" if status != 200 else _fault_of(data)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                status, wait_s, fault = 0, 0.0, type(error).__name__
            if not fault:
                with atomic_write(file) as out:
                    out.write(data)
                return
            if status in _REFUSED or wait_s > _MAX_WAIT_S:
                break
            until_s = time.monotonic() + max(wait_s, _FIRST_WAIT_S * 2**attempt)
            self._quiet_until_s = max(self._quiet_until_s, until_s)
        self._has_failed.set()
        cure = "check the key" if status in _REFUSED else "run this again later, and it will go on"
        raise CrossviewError(
            f"{self.host} gave {fault} for tile {'/'.join(map(str, tile))}: {cure}"
        )

    def _ask(self, tile: Tile) -> tuple[int, float, bytes]:
        """The status, the wait that it asks for, and the body."""
        data, deadline_s = b"", time.monotonic() + 2 * _TIMEOUT_S
        with self._client.stream("GET", _address_of(self._address, tile)) as response:
            for part in response.iter_bytes():
                if len(data := data + part) > _MAX_TILE_BYTES or time.monotonic() > deadline_s:
                    raise httpx2.ReadError("the answer does not end")
        wait = response.headers.get("Retry-After", "") if response.status_code in _LATER else ""
        date = email.utils.parsedate_tz(wait)
        wait_s = email.utils.mktime_tz(date) - time.time() if date else 0.0
        return response.status_code, float(wait) if wait.isdecimal() else wait_s, data


def _fault_of(data: bytes) -> str:
    with suppress(NoFixError):
        height_px, width_px, _ = decode_image(data).shape
        if height_px == width_px >= _TILE_PX:
            return ""
    return "an error page, or something else that is no tile,"


def _address_of(address: str, tile: Tile) -> str:
    if "{x}" in address and "{z}" in address and re.search(r"\{-?y\}", address):
        values = {"z": tile.zoom, "x": tile.x, "y": tile.y, "-y": tile.y_from_south, "s": "a"}
        return re.sub(r"\{(z|x|-?y|s)\}", lambda found: str(values[found[1]]), address)
    parts = urlsplit(address)
    given = parse_qsl(parts.query)
    names = {name.upper(): value for name, value in given}
    if "LAYERS" not in names:
        raise CrossviewError(
            "the map's address has neither {z}, {x} and {y}, nor a WMS's LAYERS=: add them"
        )
    defaults = {"VERSION": "1.3.0", "FORMAT": "image/jpeg", "STYLES": ""}
    own = {
        "SERVICE": "WMS",
        "REQUEST": "GetMap",
        "CRS" if (defaults | names)["VERSION"] >= "1.3" else "SRS": "EPSG:3857",
        "BBOX": ",".join(f"{metres:.3f}" for metres in tile.bounds_m),
        "WIDTH": str(_TILE_PX),
        "HEIGHT": str(_TILE_PX),
    } | {name: value for name, value in defaults.items() if name not in names}
    kept = [pair for pair in given if pair[0].upper() not in {*own, "CRS", "SRS"}]
    return parts._replace(query=urlencode([*kept, *own.items()])).geturl()
