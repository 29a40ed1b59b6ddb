"""Training on a real GPU. Run where there is one: pytest test/gpu"""

import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from trees import as_arguments, tiny, university

from crossview_loc import benchmark, export, train
from crossview_loc.training.recipe import make_recipe
from crossview_loc.training.trainer import Learner

pytestmark = pytest.mark.parametrize("method", ["atrpf", "rgbd_ema"])


@pytest.mark.parametrize(("is_mixed", "tolerance"), [(False, 0.01), (True, 0.05)])
def test_the_papers_model_has_the_loss_that_it_has_on_a_cpu(method, is_mixed, tolerance):
    losses = []
    for device, mixed in (("cpu", False), ("cuda", is_mixed)):
        torch.manual_seed(0)
        settings = {"dropout": 0, "mixed_precision": mixed}
        learner = Learner(make_recipe(method, "paper", settings), 4, pretrained=False)
        shape = 4, 2, 12, 12, 3 + learner.encoder.recipe.depth
        images = torch.randint(255, shape).repeat_interleave(32, 2).repeat_interleave(32, 3)
        batch = images.byte(), torch.ones(4).bool(), torch.arange(4), torch.full([4], 0.5)
        loss = learner.to(device).train()(*(part.to(device) for part in batch))
        loss.backward()
        assert all(w.grad.isfinite().all() for w in learner.parameters() if w.requires_grad)
        losses.append(loss.item())
    assert losses[1] == pytest.approx(losses[0], rel=tolerance)


def test_what_trains_there_exports_and_is_scored(method, tmp_path):
    data = university(tmp_path / "data")
    torch.cuda.reset_peak_memory_stats()
    idle_bytes = torch.cuda.max_memory_allocated()
    train(data, tmp_path, method, settings=tiny(method, steps=60, mixed_precision=True))
    assert torch.cuda.max_memory_allocated() > idle_bytes
    export(tmp_path)
    assert list(tmp_path.glob("*.onnx"))
    assert len(benchmark(data, tmp_path, tmp_path / "scores")) == 2


def test_torchrun_joins_over_nccl(method, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    data, settings = university(tmp_path / "data"), {"optimizer": "sgd", "dropout": 0}
    train(data, tmp_path / "alone", method, settings=tiny(method, **settings))
    torchrun = ["torch.distributed.run", "--nproc-per-node=gpu", "--master-addr=127.0.0.1"]
    command = ["crossview_loc", "train", data, "-o", tmp_path / "joined"]
    arguments = as_arguments(method, **settings)
    subprocess.run([sys.executable, "-m", *torchrun, "-m", *command, *arguments], check=True)
    alone, joined = (load_file(tmp_path / run / "model.safetensors") for run in ("alone", "joined"))
    torch.testing.assert_close(joined, alone, atol=1e-3, rtol=1e-2)
