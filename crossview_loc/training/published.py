"""Other people's networks, from the model folder or the hub, through their libraries."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.models import WEIGHTS, model_folder
from crossview_loc.training.networks import matchers
from crossview_loc.training.networks.depth import Depth

_SUPERGLUE_TERMS = (
    "SuperPoint and SuperGlue are licensed by Magic Leap for non-commercial research only, and "
    "their weights may not be passed on. `--rerank lightglue` has no such limit."
)


@dataclass(frozen=True, slots=True)
class _File:
    repository: str
    name: str


def _transformers_files(repository: str) -> tuple[_File, ...]:
    return _File(repository, "config.json"), _File(repository, WEIGHTS)


FILES = {
    "superglue": _transformers_files("magic-leap-community/superglue_outdoor"),
    "midas": _transformers_files("Intel/dpt-beit-large-384"),
    "lightglue": (
        _File("kornia/aliked", "aliked-n16.pth"),
        _File("kornia/lightglue", "aliked_lightglue.pth"),
    ),
    "loftr": (_File("kornia/loftr", "loftr_outdoor.ckpt"),),
}


def load(model: str, folder: str | Path | None) -> dict[str, nn.Module]:
    """A model's graphs by name. What is not yet in the model folder is downloaded into it."""
    home = model_folder(folder) / model
    if model == "superglue":
        logging.getLogger(__name__).warning(_SUPERGLUE_TERMS)
    paths = [_fetch(model, file, home) for file in FILES[model]]
    build: dict[str, Callable[..., dict[str, nn.Module]]] = {
        "superglue": _superglue,
        "midas": _midas,
        "lightglue": _lightglue,
        "loftr": _loftr,
    }
    try:
        return {name: graph.eval() for name, graph in build[model](*paths).items()}
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Four loaders, each with errors of its own.
        expected = " and ".join(f"{file.repository}'s {file.name}" for file in FILES[model])
        raise CrossviewError(
            f"{home} holds damaged weights, or those of another architecture: expected {expected}"
        ) from error


def _superglue(_config: Path, weights: Path) -> dict[str, nn.Module]:
    from transformers import SuperGlueForKeypointMatching

    network = _whole(SuperGlueForKeypointMatching, weights.parent)
    return {
        "detector": matchers.SuperPoint(network.keypoint_detector),
        "matcher": matchers.SuperGlue(network),
    }


def _midas(_config: Path, weights: Path) -> dict[str, nn.Module]:
    from transformers import DPTForDepthEstimation

    return {"depth": Depth(_whole(DPTForDepthEstimation, weights.parent))}


def _lightglue(detector_path: Path, matcher_path: Path) -> dict[str, nn.Module]:
    from kornia.feature import ALIKED, LightGlue

    detector, matcher = ALIKED("aliked-n16"), LightGlue(None, input_dim=128, flash=False)
    detector.load_state_dict(_tensors(detector_path))
    weights = {
        re.sub(r"^(self|cross)_attn\.(\d+)", r"transformers.\2.\1_attn", name): tensor
        for name, tensor in _tensors(matcher_path).items()
    }
    matcher.load_state_dict(dict(matcher.named_buffers()) | weights)
    return {"detector": matchers.Aliked(detector), "matcher": matchers.LightGlue(matcher)}


def _loftr(path: Path) -> dict[str, nn.Module]:
    from kornia.feature import LoFTR

    network = LoFTR(pretrained=None)
    network.load_state_dict(_tensors(path)["state_dict"])
    return {"matcher": network}


def _fetch(model: str, file: _File, home: Path) -> Path:
    from huggingface_hub import hf_hub_download

    if not (path := home / file.name).is_file():
        try:
            hf_hub_download(file.repository, file.name, local_dir=home)
        except Exception as error:  # The hub's transports share no base class.
            raise CrossviewError(
                f"the {model} model is missing, and huggingface.co did not give it "
                f"({type(error).__name__}): put {file.repository}'s {file.name} in {home}"
            ) from error
    return path


def _whole(kind: Any, home: Path) -> Any:
    """The library would fill absent weights with random ones."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    network, report = kind.from_pretrained(
        home, use_safetensors=True, local_files_only=True, output_loading_info=True
    )
    # DPT never runs this one layer, and its checkpoints may leave it out.
    if any("fusion_stage.layers.0.residual_layer1" not in key for key in report["missing_keys"]):
        raise ValueError("weights are missing")
    return network


def _tensors(path: Path) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True)
