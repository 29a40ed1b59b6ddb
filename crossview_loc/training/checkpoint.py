"""A trained encoder on disk: safetensors with its recipe in the header, so loading runs no code."""

from pathlib import Path

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from crossview_loc.errors import CrossviewError
from crossview_loc.files import atomic_write
from crossview_loc.runtime.models import weights_path
from crossview_loc.training.networks.atrpf import Atrpf
from crossview_loc.training.networks.base import TorchEncoder
from crossview_loc.training.networks.rgbd_ema import RgbdEma
from crossview_loc.training.recipe import Recipe

FORMAT_VERSION = 1
_NOTE = "crossview"


class _Version(BaseModel):
    format_version: int


class Header(_Version):
    recipe: Recipe
    data_sha256: str
    step: int = 0

    def at(self, step: int) -> "Header":
        return self.model_copy(update={"step": step})


def make_encoder(recipe: Recipe, pretrained: bool) -> TorchEncoder:
    return {"atrpf": Atrpf, "rgbd_ema": RgbdEma}[recipe.method](recipe, pretrained)


def write(path: Path, tensors: dict[str, torch.Tensor], header: Header) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(save(packed, {_NOTE: header.model_dump_json()}))


def read(path: Path) -> tuple[dict[str, torch.Tensor], Header]:
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_NOTE, "")
            if (version := _Version.model_validate_json(text).format_version) > FORMAT_VERSION:
                raise CrossviewError(
                    f"{path} is a checkpoint of format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}: upgrade crossview_loc"
                )
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, Header.model_validate_json(text)
    except (SafetensorError, ValidationError) as error:
        raise CrossviewError(
            f"{path} is damaged or of another architecture: expected the safetensors of an atrpf "
            "or rgbd_ema encoder, as `crossview train` writes them"
        ) from error


def load_encoder(model: Path) -> TorchEncoder:
    if not (path := weights_path(model)).is_file():
        raise CrossviewError(f"there are no weights at {path}: `crossview train` writes them")
    tensors, header = read(path)
    if header.recipe.method == "dense":
        raise CrossviewError(f"{model} is a model of dense: pass it to `crossview map --model`")
    encoder = make_encoder(header.recipe, pretrained=False)
    try:
        encoder.load_state_dict(tensors)
    except RuntimeError as error:
        raise CrossviewError(
            f"{path} does not hold the weights that its header names: expected "
            f"{header.recipe.method} on {header.recipe.backbone}"
        ) from error
    return encoder.eval()
