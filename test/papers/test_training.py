"""Training runs: on several processes, killed and resumed, and on bad input."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from trees import as_arguments, gta_uav, tiny, university

from crossview_loc import CrossviewError, train
from crossview_loc.cli.main import main
from crossview_loc.geo.ground_view import square_view
from crossview_loc.intake import Intake
from crossview_loc.training.data import area
from crossview_loc.training.data.batches import Batches, Pair, exclusive_batches
from crossview_loc.training.data.sources import Sources
from crossview_loc.training.data.split import Split
from crossview_loc.training.recipe import make_recipe


@pytest.fixture
def data(tmp_path):
    return university(tmp_path / "data")


def logged(model, name):
    return [event.value for event in EventAccumulator(str(model / "logs")).Reload().Scalars(name)]


def weights(model):
    return torch.cat(
        [w.flatten() for _, w in sorted(load_file(model / "model.safetensors").items())]
    )


@pytest.mark.parametrize(("method", "make"), [("atrpf", university), ("rgbd_ema", gta_uav)])
def test_two_processes_train_as_one(method, make, tmp_path):
    data, settings = make(tmp_path / "data"), {"optimizer": "sgd", "steps": 3}
    for image in sorted(data.rglob("*drone*/*/*1.*"))[:2]:
        image.write_text("")
    train(data, tmp_path / "start", method, settings=tiny(method, steps=0))
    train(data, tmp_path / "one", method, settings=tiny(method, **settings))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["crossview_loc", "train", data, "-o", tmp_path / "two"]
    subprocess.run(
        [
            sys.executable,
            "-m",
            *torchrun,
            f"--master-port={port}",
            "-m",
            *command,
            *as_arguments(method, **settings),
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )
    for name in ("loss", "gradient_norm"):
        assert len(expected := logged(tmp_path / "one", name)) == 3
        assert logged(tmp_path / "two", name) == pytest.approx(expected, rel=1e-3)
    # With SGD, the weights moved by the gradients.
    start, one, two = (weights(tmp_path / name).double() for name in ("start", "one", "two"))
    assert (two - one).norm() < 1e-3 * (one - start).norm()


def test_a_killed_run_ends_where_an_unbroken_one_does(data, tmp_path, refusal, capsys):
    arguments = ["train", str(data), *as_arguments("atrpf", steps=80, save_every=5), "-o"]
    broken = tmp_path / "broken"
    with subprocess.Popen([sys.executable, "-m", "crossview_loc", *arguments, broken]) as process:
        while process.poll() is None and not (broken / "resume.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert "unfinished run with other data or settings" in refusal(
        *arguments, broken, "--set=seed=1"
    )
    assert main([*arguments, str(broken)]) == 0
    assert "resumed at step" in capsys.readouterr().out
    assert main([*arguments, str(tmp_path / "whole")]) == 0
    assert torch.equal(weights(broken), weights(tmp_path / "whole"))
    assert "choose another folder" in refusal(*arguments, broken)


def test_unreadable_images_are_skipped_and_counted(data, tmp_path):
    bad = ["train/drone/0001/image-02.jpeg", "train/satellite/0005/0005.jpg"]
    for name in bad:
        (data / name).write_text("not a picture")
    (data / "train/drone/0002/._image-01.jpeg").write_text("a Mac's leftovers")
    assert train(data, tmp_path, "rgbd_ema", settings=tiny("rgbd_ema", steps=6)).unreadable == bad
    for image in data.glob("train/drone/*/*"):
        image.write_text("")
    with pytest.raises(CrossviewError, match="too few of the training images"):
        train(data, tmp_path / "none", "atrpf", settings=tiny("atrpf"))


@given(st.lists(st.sets(st.integers(0, 30), min_size=1, max_size=3), min_size=1, max_size=40))
def test_exclusive_batches_hold_no_overlap(shown):
    shown = [*shown, {31}, {32}, {33}]
    split = Split.of(shown, range(34), [dict.fromkeys(tiles, 0.5) for tiles in shown])
    pairs = [Pair(view, tile, 0.5) for view, tiles in enumerate(shown) for tile in tiles]
    batches = list(exclusive_batches(pairs, split, 3))
    assert len({pair for batch in batches for pair in batch}) == 3 * len(batches) > 0
    for batch in batches:
        assert not [a for a in batch for b in batch if a != b and a.tile in shown[b.view]]


def test_the_exclusive_sampler_is_a_switch(data):
    split = Sources([data]).training_split(None, 0)

    def distinct_tiles(is_on):
        recipe = make_recipe("rgbd_ema", "small", tiny("rgbd_ema", exclusive_sampling=is_on))
        batches = iter(Batches(split, recipe))
        return min(len({pair.tile for pair in next(batches)}) for _ in range(20))

    assert distinct_tiles(True) == 4 > distinct_tiles(False)


def test_a_rendered_view_is_what_flight_would_draw(pack, frames, rendered):
    frame, pose = Intake().admit(frames[1]), rendered.poses[1]
    level = pack.level_for(frame.camera, pose)
    flown = square_view(frame.image, frame.camera, pose, level.grid.pixel_m, 256)
    drawn = area._render(pack, level, frame.camera, pose, None)
    assert ((drawn[..., 3] > 0) == flown.seen).all()
    assert np.corrcoef(drawn[flown.seen][:, 1], flown.image[flown.seen][:, 1])[0, 1] > 0.9


def test_a_flight_joins_the_rendered_views(folder, pack):
    split = Sources([folder], pack.path).training_split((110, 130), 0)
    real = [n for n, view in enumerate(split.views) if view.name.endswith(".jpg")]
    assert len(real) == len(split.views) // 2
    assert split.overlaps[real].max(axis=1).toarray().min() > 0.3


def test_bad_input_gets_one_line(data, folder, pack, tmp_path, refusal, monkeypatch):
    run = "train", "-o", tmp_path / "model", *as_arguments("rgbd_ema")
    assert "nothing at" in refusal(*run, tmp_path / "absent")
    assert "expected train/ and test/" in refusal(*run, data / "train")
    assert "did you mean exclusive_sampling" in refusal(*run, data, "--set=exclusive=true")
    assert "a batch takes 64" in refusal(*run, data, "--set=batch=64")
    assert "no 12 pairs" in refusal(*run, data, "--set=batch=12", "--set=exclusive_sampling=1")
    assert "not a ViT" in refusal(*run, data, "--set=backbone=resnet18")
    assert "pass --map" in refusal(*run, folder)
    assert "within the pack's 40 to 500" in refusal(*run, pack.path, "--heights", 10, 20)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    line = refusal(*run, data, "--set=depth=true", "--model-folder", tmp_path / "models")
    assert f"put Intel/dpt-beit-large-384's config.json in {tmp_path / 'models/midas'}" in line
    assert not (tmp_path / "model/model.safetensors").exists()
