"""The benchmark readers on small trees of the same shape, and `crossview benchmark`."""

import csv
import json
import shutil

import cv2
import pytest
import rasterio
import rasterio.warp
import trees
from support import SHARED, needs_shared

from crossview_loc import Camera, Config, benchmark, train
from crossview_loc.cli.main import main
from crossview_loc.flights.rendered import RenderedFlight
from crossview_loc.geo.pose import Pose
from crossview_loc.maps.landscape import write_landscape
from crossview_loc.training.data.benchmarks import open_benchmark


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Random and tiny: it finds some of the answers, so that a re-ranker has work to do."""
    path = tmp_path_factory.mktemp("model")
    train(trees.university(path / "data"), path, "atrpf", settings=trees.tiny("atrpf", steps=0))
    return path


@pytest.mark.parametrize(
    ("make", "trained", "tested", "has_distances"),
    [
        (trees.university, (24, 8, 24), [(12, 5), (4, 15)], False),
        (trees.denseuav, (8, 16, 32), [(8, 16), (16, 8)], True),
        (trees.sues200, (8, 4, 8), [(2, 6)] * 4, False),
        (trees.gta_uav, (5, 9, 10), [(3, 9), (3, 4)], True),
    ],
)
def test_each_layout(make, trained, tested, has_distances, model, tmp_path):
    root = make(tmp_path / "data")
    split = open_benchmark(root).train()
    assert (len(split.views), len(split.tiles), split.overlaps.nnz) == trained
    assert train(root, tmp_path, "rgbd_ema", settings=trees.tiny("rgbd_ema")).unreadable == []
    scores = benchmark(root, model, tmp_path / "out")
    assert [(score.queries, score.gallery) for score in scores] == tested
    assert all(("SDM@3" in score.figures) == has_distances for score in scores)


def test_positions(tmp_path):
    task, _ = open_benchmark(trees.gta_uav(tmp_path / "gta")).tasks()
    assert task.gallery[6].position == pytest.approx((1123.2, 2332.8))
    task, _ = open_benchmark(trees.denseuav(tmp_path / "dense")).tasks()
    assert task.queries[0].position == pytest.approx((30.3208, 120.38))


def test_inliers_reorder_the_top_5_of_every_query(model, tmp_path):
    root = trees.university(tmp_path / "data")
    for view in root.glob("test/query_drone/*/*"):
        # Other colours mislead the encoder, and leave the keypoints.
        cv2.imwrite(view, cv2.imread(view, cv2.IMREAD_GRAYSCALE))
    plain, _ = benchmark(root, model, tmp_path)
    reordered, _ = benchmark(root, model, tmp_path, config=Config(rerank="sift"))
    assert plain.figures["Recall@1"] < reordered.figures["Recall@1"] == 1


def test_the_command_pools_queries_and_draws(model, tmp_path, capsys):
    root = trees.university(tmp_path / "data")
    arguments = ["benchmark", root, "--model", model, "-o", tmp_path, "--multi-query"]
    assert main(list(map(str, arguments))) == 0
    assert "drone to satellite, multi-query: 4 queries in 5" in capsys.readouterr().out
    assert json.loads((tmp_path / "benchmark.json").read_text())[1]["gallery"] == 15
    height_px, width_px, _ = cv2.imread(tmp_path / "satellite_to_drone.jpg").shape
    assert width_px / height_px == 7 / 4  # The query, its Grad-CAM and five answers.


def test_uav_visloc(model, tmp_path):
    write_landscape(raster := tmp_path / "map.tif", side_m=700, seed=3)
    poses = [
        Pose(east_m, -east_m / 2, 300, east_m % 360, -90, 0) for east_m in (-150, -50, 50, 150)
    ]
    flight = RenderedFlight(raster, poses, Camera.from_hfov(600, 400, 52))
    with rasterio.open(raster) as source, rasterio.vrt.WarpedVRT(source, crs="EPSG:4326") as warped:
        image, (west, south, east, north) = warped.read().transpose(1, 2, 0), warped.bounds
    corners = ["mapname,LT_lat_map,LT_lon_map,RB_lat_map,RB_lon_map,region"]
    for number in ("01", "02"):
        corners.append(f"satellite{number}.tif,{north},{west},{south},{east},Invented")
        (folder := tmp_path / number / "drone").mkdir(parents=True)
        cv2.imwrite(folder.parent / f"satellite{number}.tif", image[..., ::-1])
        with (folder.parent / f"{number}.csv").open("w") as file:
            rows = csv.writer(file)
            rows.writerow(["num", "filename", "date", "lat", "lon", "height", "Omega", "Phi1"])
            for frame, place in zip(flight, flight.truth(), strict=True):
                cv2.imwrite(folder / frame.name, frame.image[..., ::-1])
                # As in flight 07, one has no angles.
                heading_deg = "" if frame.name == "0001.jpg" else frame.attitude.heading_deg
                rows.writerow([1, frame.name, "2018-10-23", *place, 300, 0, heading_deg])
    (tmp_path / "satellite_ coordinates_range.csv").write_text("\r\n".join(corners))

    split = open_benchmark(tmp_path).train()
    assert len(split.views) == 4
    for view, tile in zip(split.views, split.overlaps.argmax(axis=1), strict=True):
        assert split.tiles[tile].position == pytest.approx(view.position, abs=0.001)
    assert benchmark(tmp_path, model, tmp_path / "out")[0].queries == 4


@needs_shared
def test_the_real_listings(tmp_path):
    def tree(name):
        for listing in (SHARED / "samples" / name).glob("[gq]*_name.txt"):
            for line in listing.read_text().split():
                path = tmp_path / name / line[line.index("test/") :]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        return tmp_path / name

    there, _ = open_benchmark(tree("denseuav")).tasks()
    assert (there.right.shape, there.right.nnz) == ((9, 18), 54)
    root = tree("university1652")
    for one, other in (("gallery_drone", "query_drone"), ("query_satellite", "gallery_satellite")):
        shutil.copytree(root / "test" / one, root / "test" / other)
    _, back = open_benchmark(root).tasks()
    assert back.right.sum(axis=1).tolist() == [55, 54, 54, 54]

    root = trees.sues200(tmp_path / "sues")
    shutil.copy(SHARED / "samples/sues200/indexs.yaml", root)
    assert {tile.place for tile in open_benchmark(root).train().tiles} == {
        "0007",
        "0009",
        "0010",
        "0011",
    }


def test_a_wrong_layout_names_what_was_expected(model, tmp_path, refusal):
    run = "benchmark", "--model", model, "-o", tmp_path / "out"
    root = trees.university(tmp_path / "university")
    assert "no inliers" in refusal(*run, root, "--rerank", "dense")
    (root / "test/query_drone/0009/image-01.jpeg").write_text("")
    assert "0009/image-01.jpeg: corrupt image" in refusal(*run, root)
    shutil.rmtree(root / "test/gallery_satellite")
    assert "expected images at test/gallery_satellite" in refusal(*run, root)
    (trees.sues200(tmp_path / "sues") / "indexs.yaml").unlink()
    assert "copy script/indexs.yaml" in refusal(*run, tmp_path / "sues")
    root = trees.gta_uav(tmp_path / "gta")
    assert "same-area-drone2sate-test.json" in refusal(*run, root, "--same-area")
    assert "several views of each place" in refusal(*run, root, "--multi-query")
    (trees.denseuav(tmp_path / "dense") / "Dense_GPS_ALL.txt").write_text("a/b.tif 120.3 30.3")
    assert "line 1: expected PATH E<lon> N<lat>" in refusal(*run, tmp_path / "dense")
