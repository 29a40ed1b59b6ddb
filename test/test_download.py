"""Downloading a map from a server on loopback that misbehaves."""

import logging
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from map_forms import drawn, tile_bounds_m
from support import ALONE, miss_m

from crossview_loc import Localizer, build_pack
from crossview_loc.maps import download
from crossview_loc.maps.area import Area

KEY = "s3cr3t"


@pytest.fixture
def server(raster, monkeypatch, tmp_path):
    """Its `faults` are played in turn, before it answers rightly."""
    monkeypatch.setattr(download, "_FIRST_WAIT_S", 0.001)
    monkeypatch.setattr(download, "_TIMEOUT_S", 3.0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, query = urlsplit(self.path).path, parse_qs(urlsplit(self.path).query)
            made.asked.append((time.monotonic(), self.path))
            fault = made.faults.pop(0) if made.faults else None
            if fault in ("slow", "hang up"):
                return time.sleep(3.2 * (fault == "slow"))
            if "BBOX" in query:
                assert (query["CRS"], query["layers"]) == (["EPSG:3857"], ["ortho"])
                body = drawn(raster, map(float, query["BBOX"][0].split(",")))
            else:
                body = drawn(raster, tile_bounds_m(*map(int, path.split("/")[-3:])))
            body = {"page": f"<html>Quota of {self.path}".encode(), "cut": body[:99]}.get(
                fault, body
            )
            self.send_response(fault if isinstance(fault, int) else 200 if body else 404)
            if fault == 429:
                self.send_header("Retry-After", "1")
                made.limited_s = time.monotonic()
            self.end_headers()
            return self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.asked, made.faults = [], []
        made.root = f"http://127.0.0.1:{made.server_port}"
        made.xyz = f"{made.root}/{KEY}/{{z}}/{{x}}/{{y}}?key={KEY}"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        yield made
        made.shutdown()


@pytest.fixture
def bounds_deg(pack):
    return [deg for m in (-150, 150) for deg in pack.frame.to_lat_lon_deg(m, m)[::-1]]


def test_a_bad_server_still_gives_a_map(server, bounds_deg, frames, rendered, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server.faults = ["slow", 500, None, "page", None, "hang up", None, "cut", None, 502]
    options = {"bounds_deg": bounds_deg, "credit": "© Somebody"}
    pack = build_pack(server.xyz, tmp_path / "m.cvmap", (100, 140), **options)
    assert not server.faults
    assert miss_m(Localizer(pack, ALONE).locate(frames[0]), rendered.truth()[0]) < 4
    assert (pack.manifest.source, pack.manifest.credit) == ("127.0.0.1", "© Somebody")
    assert KEY not in caplog.text
    for path in tmp_path.rglob("*"):
        assert KEY not in path.name
        assert path.is_dir() or KEY.encode() not in path.read_bytes()


def test_a_rate_limit_holds_back_every_connection(server, bounds_deg):
    server.faults = [429]
    download.download(server.xyz, Area.box(bounds_deg), 18)
    # The other connection may already have been on its way.
    assert sum(0 < at_s - server.limited_s < 0.95 for at_s, _ in server.asked) <= 2
    assert len(server.asked) > 9


def test_a_download_goes_on_where_it_failed(server, bounds_deg, tmp_path, refusal):
    command = "map", server.xyz, "-o", tmp_path / "m.cvmap", "--bounds", *bounds_deg
    server.faults = [None] * 4 + ["page"] * 20
    line = refusal(*command)
    assert "an error page" in line
    assert KEY not in line
    done, server.faults = [path for _, path in server.asked[:4]], []
    tiles = download.download(server.xyz, Area.box(bounds_deg), 18)
    assert [Counter(path for _, path in server.asked)[path] for path in done] == [1] * 4
    server.asked.clear()
    assert download.download(f"{server.xyz}-renewed", Area.box(bounds_deg), 18) == tiles
    assert not server.asked


def test_wms_gives_the_same_tiles(server, bounds_deg):
    area = Area.box(bounds_deg)
    wms = f"{server.root}/wms?service=WMS&request=GetCapabilities&layers=ortho"
    first, second = (download.download(address, area, 17) for address in (server.xyz, wms))
    assert first.keys() == second.keys()
    for tile, file in first.items():
        a, b = (download.decode_image(one.read_bytes()) for one in (file, second[tile]))
        assert np.abs(a.astype(int) - b).mean() < 0.5


def test_refusals(server, bounds_deg, tmp_path, refusal):
    command = "map", server.xyz, "-o", tmp_path / "m.cvmap"
    assert "needs its area" in refusal(*command)
    assert "over 50000 tiles" in refusal(*command, "--bounds", 8, 47, 9, 48)
    assert "nor a WMS's" in refusal("map", server.root, *command[2:], "--bounds", *bounds_deg)
    assert not server.asked
    assert "has no tile" in refusal(*command, "--bounds", 8, 7, 8.001, 7.001)
    server.faults, server.asked = [403] * 9, []
    assert "check the key" in refusal(*command, "--bounds", *bounds_deg)
    assert len(server.asked) <= 2
