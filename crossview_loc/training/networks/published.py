"""Other people's networks, from their libraries, wrapped to take bytes and give plain arrays."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_loc.errors import CrossviewError
from crossview_loc.geo.camera import Image
from crossview_loc.rerank.matchers import SIDE_PX, Features, Matches
from crossview_loc.runtime.models import WEIGHTS, model_folder

KEYPOINTS = 512
_SUPERGLUE_TERMS = (
    "SuperPoint and SuperGlue are licensed by Magic Leap for non-commercial research only, and "
    "their weights may not be passed on. `--rerank lightglue` has no such limit."
)
_LIGHTGLUE_THRESHOLD = 0.1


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


@torch.no_grad()
def with_depth(images: Tensor, depth: nn.Module | None, are_views: bool) -> Tensor:
    """With a fourth channel if there is a `depth` network: its output for views, zero for tiles."""
    if depth is None:
        return images
    return torch.cat([images, depth(images) if are_views else torch.zeros_like(images[..., :1])], 3)


class Depth(nn.Module):
    """MiDaS. RGB bytes (n, height, width, 3) to bytes (n, height, width, 1): 255 is nearest."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.side_px = (network.config.backbone_config or network.config).image_size

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2) / 127.5 - 1
        pixels = functional.interpolate(pixels, (self.side_px, self.side_px), mode="bilinear")
        depth = self.network(pixels).predicted_depth[:, None]
        depth = functional.interpolate(depth, images.shape[1:3], mode="bilinear")
        depth = depth - depth.amin((2, 3), keepdim=True)
        depth = depth / depth.amax((2, 3), keepdim=True).clamp(min=1e-30)
        return (255 * depth).round().to(torch.uint8).permute(0, 2, 3, 1)


class _SuperPoint(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgba: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self.network.encoder(_grey(rgba)).last_hidden_state
        head = self.network.keypoint_decoder
        cells = head.conv_score_b(head.conv_score_a(encoded).relu()).softmax(1)[:, :-1]
        heat = functional.pixel_shuffle(cells, 8)
        pixels, scores = _strongest(heat, rgba, head.nms_radius, head.keypoint_threshold)
        return pixels, scores, self.network.descriptor_decoder(encoded, pixels)


class _SuperGlue(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, *features: Tensor) -> Tensor:
        # The library wants as many keypoints in one picture as in the other.
        pixels, scores, descriptors = (
            torch.stack([_padded(features[part]), _padded(features[part + 3])])[None]
            for part in range(3)
        )
        partners = self.network._match_image_pair(
            pixels, descriptors, scores, SIDE_PX, SIDE_PX, mask=(scores > 0).int()
        )[0][0, 0, : features[0].shape[0]]
        return torch.where(partners < features[3].shape[0], partners, -1)


class _Aliked(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgba: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, heat = self.network.extract_dense_map(
            rgba[None, ..., :3].permute(0, 3, 1, 2) / 255
        )
        pixels, scores = _strongest(heat, rgba, 3, 0.05)
        (descriptors,), _ = self.network.desc_head(features, [pixels * (2 / (SIDE_PX - 1)) - 1])
        return pixels, scores, descriptors


class _LightGlue(nn.Module):
    """All its layers: stopping early and pruning do not export."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, *features: Tensor) -> Tensor:
        glue = self.network
        places = [glue.posenc(pixels[None] * (2 / SIDE_PX) - 1) for pixels in features[0::3]]
        first, second = (glue.input_proj(descriptors[None]) for descriptors in features[2::3])
        for layer in glue.transformers:
            first, second = layer(first, second, *places)
        likelihoods = glue.log_assignment[-1](first, second)[0][0, :-1, :-1]
        best, partners = likelihoods.max(1)
        is_mutual = best == likelihoods.amax(0)[partners]
        return torch.where(is_mutual & (best.exp() > _LIGHTGLUE_THRESHOLD), partners, -1)


class LoftrMatcher:
    """LoFTR's control flow depends on its matches, so it does not export, and runs in torch."""

    def __init__(self, folder: str | Path | None) -> None:
        self._network = load("loftr", folder)["matcher"]

    def features(self, rgba: Image) -> Features:
        return [rgba]  # It has no keypoints: it matches two whole pictures.

    @torch.no_grad()
    def match(self, first: Features, second: Features) -> Matches:
        inputs: dict[str, Tensor] = {}
        for number, (picture,) in enumerate((first, second)):
            rgba = torch.from_numpy(picture)
            inputs |= {f"image{number}": _grey(rgba), f"mask{number}": rgba[None, ..., 3] > 0}
        found = self._network(inputs)
        return found["keypoints0"].numpy(), found["keypoints1"].numpy()


def _superglue(_config: Path, weights: Path) -> dict[str, nn.Module]:
    from transformers import SuperGlueForKeypointMatching

    network = _whole(SuperGlueForKeypointMatching, weights.parent)
    return {"detector": _SuperPoint(network.keypoint_detector), "matcher": _SuperGlue(network)}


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
    return {"detector": _Aliked(detector), "matcher": _LightGlue(matcher)}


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


def _grey(rgba: Tensor) -> Tensor:
    return (rgba.float() @ torch.tensor([0.299, 0.587, 0.114, 0]) / 255)[None, None]


def _padded(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows.new_zeros(KEYPOINTS, *rows.shape[1:])])[:KEYPOINTS]


def _strongest(heat: Tensor, rgba: Tensor, radius_px: int, floor: float) -> tuple[Tensor, Tensor]:
    """A fixed number of peaks (x, y) and their scores, which are zero once the peaks run out."""
    side = 2 * radius_px + 1
    heat = heat * (rgba[..., 3] > 0)
    nearby = functional.max_pool2d(heat, (side, 1), 1, (radius_px, 0))
    nearby = functional.max_pool2d(nearby, (1, side), 1, (0, radius_px))
    peaks = torch.where((heat == nearby) & (heat > floor), heat, 0)[0, 0, 4:-4, 4:-4]
    scores, at = peaks.flatten().topk(KEYPOINTS)
    return torch.stack([at % len(peaks), at // len(peaks)], 1).float() + 4, scores
