"""Maps in every form, and parts of them."""

import json
import zipfile

import cv2
import numpy as np
import pytest
import rasterio
from map_forms import FORMS, write
from support import ALONE, SHARED, miss_m, needs_shared

from crossview_loc import CrossviewError, Localizer, build_pack
from crossview_loc.cli.main import main
from crossview_loc.geo.grid import Grid
from crossview_loc.maps.area import Area
from crossview_loc.maps.imagery import open_imagery
from crossview_loc.maps.route import read_route

SAMPLES = SHARED / "samples/maps"
SIDE_PX = 300


def grey_about(source, place_deg, **options):
    with open_imagery(source, **options) as imagery:
        grid = Grid(*imagery.frame.to_east_north_m(*place_deg), 1).window(-150, -150)
        image, valid = imagery.read(grid, SIDE_PX, SIDE_PX)
    return image.mean(axis=2).astype(np.float32), valid


@pytest.mark.parametrize("form", FORMS)
def test_each_form_shows_the_same_ground(raster, pack, tmp_path, form):
    place_deg = pack.frame.to_lat_lon_deg(30, -20)
    source, crs = FORMS[form](raster, tmp_path)
    (wanted, _), (grey, valid) = (
        grey_about(raster, place_deg),
        grey_about(source, place_deg, crs=crs),
    )
    assert valid.all()
    assert np.corrcoef(wanted.ravel(), grey.ravel())[0, 1] > 0.9
    assert np.hypot(*cv2.phaseCorrelate(wanted, grey)[0]) < 0.3


def test_a_crs_is_never_guessed(raster, folder, tmp_path, refusal):
    source, _ = FORMS["world file"](raster, tmp_path)
    command = "map", source, "-o", tmp_path / "m.cvmap"
    assert "names no CRS" in refusal(*command)
    assert "--crs" in refusal("localize", folder, "--map", tmp_path, "-o", tmp_path)
    assert "is not a CRS" in refusal(*command, "--crs", "the usual")
    assert "does not lie on Earth" in refusal(*command, "--crs", "4326")


def test_bounds_crop_even_a_map_that_is_too_large(raster, pack, tmp_path, refusal):
    with rasterio.open(raster) as given:
        profile = given.profile | {"width": 3_000_000, "tiled": True, "sparse_ok": True}
        with rasterio.open(wide := tmp_path / "wide.tif", "w", **profile) as dataset:
            dataset.write(given.read(), window=((0, given.height), (0, given.width)))
    south, west = pack.frame.to_lat_lon_deg(-100, -50)
    north, east = pack.frame.to_lat_lon_deg(100, 100)
    command = "map", wide, "-o", (output := tmp_path / "m.cvmap")
    assert "crop it, with --bounds" in refusal(*command)
    assert "longitude comes first" in refusal(*command, "--bounds", south, west, north, east)
    assert "is not a box" in refusal(*command, "--bounds", east, south, west, north)
    cropped = build_pack(wide, output, (100, 130), bounds_deg=(west, south, east, north))
    assert cropped.manifest.area_m2 == pytest.approx(200 * 150, rel=0.05)


def test_a_corridor_holds_its_route_and_no_more(raster, pack, frames, rendered, tmp_path):
    ends_deg = [pack.frame.to_lat_lon_deg(*m)[::-1] for m in ((-200, 0), (200, 0))]
    route = tmp_path / "line.geojson"
    route.write_text(json.dumps({"type": "LineString", "coordinates": ends_deg}))
    corridor = build_pack(raster, tmp_path / "m.cvmap", (100, 140), route=route, buffer_m=100)
    assert corridor.manifest.area_m2 == pytest.approx(400 * 200 + np.pi * 100**2, rel=0.03)
    assert miss_m(Localizer(corridor, ALONE).locate(frames[0]), rendered.truth()[0]) < 4


KML = '<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark>{}</Placemark></kml>'
LINE = "<LineString><coordinates>\n8.1, 47.1,0\n8.2,47.3,0</coordinates></LineString>"
GPX = '<gpx xmlns="http://www.topografix.com/GPX/1/1">{}</gpx>'
TWO = '<{0} lat="47.1" lon="8.1"/><{0} lat="47.3" lon="8.2"/>'
POINTS = [
    {"type": "Feature", "geometry": {"type": "Point", "coordinates": place}}
    for place in ([8.1, 47.1], [8.2, 47.3])
]
ITEMS = [
    {"command": 178, "params": [1, 5, -1, 0, 0, 0, 0]},
    {"command": 195, "params": [0, 0, 0, 0, 50, 9, 0]},
    {"TransectStyleComplexItem": {"Items": [{"command": 16, "params": [0] * 4 + [47.3, 8.2, 50]}]}},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.kml", KML.format(LINE)),
        ("a.kmz", KML.format(LINE)),
        ("a.gpx", GPX.format(f"<trk><trkseg>{TWO.format('trkpt')}</trkseg></trk>")),
        ("a.GPX", GPX.format(f"<rte><name>a</name>{TWO.format('rtept')}</rte>")),
        ("a.gpx", GPX.format(TWO.format("wpt"))),
        ("a.geojson", "\ufeff" + json.dumps({"type": "FeatureCollection", "features": POINTS})),
        (
            "a.plan",
            json.dumps({"mission": {"plannedHomePosition": [47.1, 8.1, 0], "items": ITEMS}}),
        ),
    ],
    ids=range(7),
)
def test_routes(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    if name.endswith("kmz"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("doc.kml", text)
    route = read_route(path)
    assert (route.bounds, route.length) == ((8.1, 47.1, 8.2, 47.3), pytest.approx(0.05**0.5))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(CrossviewError, match="cannot read"):
        read_route(path)


def test_a_corridor_may_cross_the_date_line(tmp_path):
    line = {"type": "LineString", "coordinates": [[179.99, -17], [-179.99, -17]]}
    (tmp_path / "a.json").write_text(json.dumps(line))
    west, _, east, _ = Area.corridor(tmp_path / "a.json", 100).bounds_deg
    assert (west, east) == pytest.approx((179.989, 180.011), abs=1e-3)


@needs_shared
@pytest.mark.parametrize(
    ("name", "lat_deg", "lon_deg", "pixel_m"),
    [
        ("alpha.tif", -39.52099, 174.96826, 3.09),
        ("cog_cmap.tif", 39.84439, -79.40643, 0.92),
        ("cog_rgb_mask.tif", 38.95361, -104.775, 0.15),
        ("cog_rgba.tif", 38.95361, -104.775, 0.15),
        ("cogeo.tif", 37.6686, 128.65814, 0.47),
        ("swiss.mbtiles", 46.97838, 9.63776, 0.41),
        ("xyz", 46.97838, 9.63776, 0.41),
        ("world_file/satellite_map.png", 31.78143, 76.99932, 1.12),
    ],
)
def test_sample_maps(name, lat_deg, lon_deg, pixel_m):
    with open_imagery(SAMPLES / name, "EPSG:3857") as imagery:
        origin_deg = imagery.frame.origin_lat_deg, imagery.frame.origin_lon_deg
        step_m = (imagery.north_m - imagery.south_m) / 60
        image, valid = imagery.read(Grid(imagery.west_m, imagery.north_m, step_m), 60, 60)
    assert origin_deg == pytest.approx((lat_deg, lon_deg), abs=2e-5)
    assert imagery.pixel_m == pytest.approx(pixel_m, abs=0.01)
    assert image[valid].std() > 5


@needs_shared
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("all-nodata.tif", "all nodata"),
        ("RGBA.uint16.tif", "blank"),
        ("rotated.tif", "names no CRS"),
        ("world_file/satellite_map.png", "names no CRS"),
        *((name, "too coarse") for name in ("cog_gcps_ovr.tif", "inverted_lat.tif", "rgb.tif")),
        *((name, "too coarse") for name in ("one_tile.mbtiles", "rgb1.tif", "world.rgb.tif")),
    ],
)
def test_sample_maps_that_cannot_serve(tmp_path, refusal, name, cause):
    assert cause in refusal("map", SAMPLES / name, "-o", tmp_path / "m.cvmap")


def test_the_outlook_marks_water_and_forest(raster, tmp_path, capsys):
    def change(bands):
        third = bands.shape[2] // 3
        crowns = cv2.GaussianBlur(
            np.random.default_rng(0).normal(0, 90, bands.shape[1:]), (0, 0), 3
        )
        bands[..., :third] = np.array([30, 60, 90])[:, None, None]
        bands[..., -third:] = np.array([50, 70, 45])[:, None, None] + crowns[:, -third:].clip(-40)
        return bands

    source, _ = write(raster, tmp_path / "map.tif", change)
    assert main(["map", str(source), "-o", str(tmp_path / "m.cvmap"), "--heights", "99", "99"]) == 0
    assert "m.outlook.png: from 99 m, the ground is" in capsys.readouterr().out
    picture = cv2.imread(tmp_path / "m.outlook.png", cv2.IMREAD_COLOR_RGB)[100:-100].astype(int)
    water, land, forest = np.array_split(picture[..., 0] - picture[..., 1] > 40, 9, axis=1)[1::3]
    assert (water.mean() > 0.99, land.mean() < 0.2, forest.mean() > 0.99) == (True,) * 3
