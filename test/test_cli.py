import json
import os
import shutil
import subprocess
import sys
import time

import cv2
import pytest
from support import ROOT, assert_same_fixes

from crossview_loc import Config, load_config
from crossview_loc.cli.main import main
from crossview_loc.config import flatten
from crossview_loc.evaluation.track import read_track
from crossview_loc.training.recipe import Recipe


def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert "rendered" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "crossview_demo" / "metrics.json").read_text())
    assert metrics["share_located"] > 0.9
    assert metrics["errors"]["worst_m"] < 6
    assert min(cv2.imread("crossview_demo/track.jpg").shape[:2]) > 600


def test_demo_leaves_other_files_alone(tmp_path, refusal):
    (tmp_path / "map.tif").write_text("mine")
    assert "holds other files" in refusal("demo", "-o", tmp_path)
    assert (tmp_path / "map.tif").read_text() == "mine"


def test_from_a_raster_to_a_score(folder, raster, folder_track, tmp_path, capsys):
    blind = shutil.copytree(folder, tmp_path / "blind", ignore=shutil.ignore_patterns("truth.csv"))
    assert (
        main(["localize", str(blind), "--map", str(raster), "-o", str(tmp_path), "--each-frame"])
        == 0
    )
    # That track was made with truth at hand and this one without.
    assert_same_fixes(read_track(tmp_path), folder_track)
    assert "error  " not in capsys.readouterr().out
    assert main(["evaluate", str(tmp_path), "--truth", str(folder / "truth.csv"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["errors"]["share_within_error_m"] == 1


def test_bad_input_gets_one_line(folder, pack, tmp_path, refusal):
    good = "localize", folder, "--map", pack.path, "-o", tmp_path / "out"
    assert "no map pack at" in refusal(*good, "--map", tmp_path / "absent.cvmap")
    assert "no flight at" in refusal("localize", tmp_path / "absent", *good[2:])
    assert "not a flight" in refusal("localize", tmp_path, *good[2:])
    assert "no truth at" in refusal(*good, "--truth", tmp_path / "absent.csv")
    assert "did you mean mount.pitch_deg" in refusal(*good, "--set", "mount.pich=-45")
    assert "setting threads is 'many'" in refusal(*good, "--set", "threads=many")
    assert "should be 'dense', 'atrpf' or 'rgbd_ema'" in refusal(*good, "--method", "magic")
    assert "No such file" in refusal(*good, "--config", tmp_path / "absent.yaml")
    (tmp_path / "bad.yaml").write_text("mount: [")
    assert "not valid YAML" in refusal(*good, "--config", tmp_path / "bad.yaml")
    assert "no track at" in refusal("evaluate", tmp_path, "--truth", folder / "truth.csv")
    assert not (tmp_path / "out").exists()


def test_the_parameter_file_and_the_docs_list_every_setting():
    assert load_config(ROOT / "config" / "localize.yaml") == Config()
    for name in flatten(Config().model_dump()):
        assert f"`{name}`" in (ROOT / "docs" / "settings.md").read_text()
        assert f"{name.rpartition('.')[2]}:" in (ROOT / "config" / "localize.yaml").read_text()


def test_the_docs_list_every_training_setting():
    for name in Recipe.model_fields.keys() - {"method"}:
        assert f"`{name}`" in (ROOT / "docs" / "training.md").read_text()


def test_training_without_torch_names_the_cure(tmp_path):
    script = "import sys; sys.modules['torch'] = None; import crossview_loc.__main__"
    command = [sys.executable, "-c", script, "export", tmp_path]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "pip install '.[train]'" in line


def test_a_killed_run_keeps_its_rows(folder, pack, tmp_path):
    flight, track = shutil.copytree(folder, tmp_path / "flight"), tmp_path / "out" / "track.csv"
    header, row, *_ = (flight / "frames.csv").read_text().splitlines(keepends=True)
    (flight / "frames.csv").write_text(header + row * 5000)
    command = ["localize", flight, "--map", pack.path, "-o", track.parent]
    with subprocess.Popen([sys.executable, "-m", "crossview_loc", *command]) as process:
        while process.poll() is None and not (track.exists() and track.read_text().count("\n") > 3):
            time.sleep(0.05)
        process.kill()
    assert 3 <= len(rows := read_track(track)) < 5000
    assert {row.status for row in rows} == {"fix"}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"numpy", "cv2", "onnxruntime", "pydantic"}),
        (
            "localize {folder} --map {pack} -o {out}",
            {"torch", "faiss", "huggingface_hub", "onnx", "rasterio"},
        ),
    ],
)
def test_commands_load_only_what_they_need(folder, pack, tmp_path, arguments, unwanted):
    words = [word.format(folder=folder, pack=pack.path, out=tmp_path) for word in arguments.split()]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "crossview_loc", *words],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & unwanted


def test_flying_starts_no_telemetry(folder, pack, tmp_path):
    """ONNX Runtime's telemetry, when on, first stores a device identifier in the home folder."""
    home = tmp_path / "home"
    home.mkdir()
    command = ["localize", folder, "--map", pack.path, "-o", tmp_path / "out"]
    subprocess.run(
        [sys.executable, "-m", "crossview_loc", *command], env={"HOME": home}, check=True
    )
    assert list(home.iterdir()) == []
