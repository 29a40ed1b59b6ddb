"""Every choice in a training run, and the presets. docs/training.md explains each one."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from crossview_loc.config import validated
from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.encoder import TileMethod


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: TileMethod | Literal["dense"]
    backbone: str
    pretrained: bool = True
    layers: int = Field(ge=1)
    frozen_layers: int = Field(default=0, ge=0)
    size_px: int = Field(default=384, ge=32, le=1024, multiple_of=32)
    brightness: bool = True

    seed: int = Field(default=0, ge=0, lt=2**31)
    batch: int = Field(ge=2, le=4096)
    epochs: int = Field(default=0, ge=0)
    steps: int = Field(default=0, ge=0)
    optimizer: Literal["sgd", "adamw"] = "adamw"
    learning_rate: float = Field(gt=0)
    backbone_learning_rate: float = Field(ge=0)
    weight_decay: float = Field(default=0.01, ge=0)
    schedule: Literal["step", "cosine"] = "cosine"
    warmup_share: float = Field(default=0.05, ge=0, le=1)
    mixed_precision: bool = True
    save_every: int = Field(default=100, ge=1)

    # ATRPF
    squeeze_excitation: bool = True
    rings: bool = True
    heatmap: bool = True
    ring_ratio: float = Field(default=0.5, gt=0, lt=1)
    learn_ratio: bool = True
    gem: bool = True
    arcface: bool = True
    arcface_scale: float = Field(default=30.0, gt=0)
    arcface_margin_rad: float = Field(default=0.5, ge=0, le=1)
    dropout: float = Field(default=0.5, ge=0, lt=1)

    # RGBD-EMA
    depth: bool = False
    ema: bool = True
    adapter_width: int = Field(default=64, ge=8, le=256, multiple_of=8)
    interactions: int = Field(default=4, ge=1)
    loss: Literal["paper", "game4loc"] = "paper"
    temperature: float = Field(default=0.07, gt=0)
    min_iou: float = Field(default=0.14, ge=0.14, le=1)
    exclusive_sampling: bool = False

    @property
    def title(self) -> str:
        """The variant, as the papers' tables name it."""
        if self.method == "dense":
            return "the dense descriptor"
        if self.method == "atrpf":
            return "ATRPF"
        return ("RGBD" if self.depth else "RGB") + (" + EMA" if self.ema else "")


_DENSE_SETTINGS = (
    *("size_px", "seed", "batch", "epochs", "steps", "learning_rate", "backbone_learning_rate"),
    *("schedule", "warmup_share", "save_every", "temperature"),
)

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("dense", "small"): {
        "backbone": "resnet18.a1_in1k",
        "layers": 2,
        "size_px": 192,
        "brightness": False,
        "batch": 4,
        "steps": 1000,
        "learning_rate": 0.015,
        "backbone_learning_rate": 0.015,
        "warmup_share": 0.02,
        "temperature": 0.05,
    },
    ("atrpf", "paper"): {
        "backbone": "resnet50.a1_in1k",
        "layers": 4,
        "batch": 8,
        "epochs": 120,
        "optimizer": "sgd",
        "learning_rate": 0.01,
        "backbone_learning_rate": 0.001,
        "weight_decay": 0.0005,
        "schedule": "step",
        "warmup_share": 0.0,
    },
    ("atrpf", "small"): {
        "backbone": "resnet18.a1_in1k",
        "layers": 3,
        "frozen_layers": 1,
        "size_px": 128,
        "batch": 32,
        "steps": 400,
        "learning_rate": 0.002,
        "backbone_learning_rate": 0.0003,
        "arcface_margin_rad": 0.2,
        "dropout": 0.2,
    },
    ("rgbd_ema", "paper"): {
        "backbone": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
        "layers": 12,
        "batch": 4,
        "epochs": 20,
        "learning_rate": 5e-5,
        "backbone_learning_rate": 5e-5,
        "warmup_share": 0.1 / 20,
        "depth": True,
    },
    ("rgbd_ema", "small"): {
        "backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "layers": 6,
        "size_px": 128,
        "batch": 32,
        "steps": 500,
        "learning_rate": 0.001,
        "backbone_learning_rate": 0.0002,
        "adapter_width": 16,
        "interactions": 2,
        "min_iou": 0.39,
    },
}


def make_recipe(method: str, preset: str = "small", overrides: Mapping[str, Any] = {}) -> Recipe:
    if (method, preset) not in PRESETS:
        choices = ", ".join(" ".join(key) for key in PRESETS)
        raise CrossviewError(f"there is no {preset} preset of {method}: choose from {choices}")
    settings = {**PRESETS[method, preset], **overrides, "method": method}
    # A length that the user gives replaces the preset's, in either unit.
    for given, other in (("steps", "epochs"), ("epochs", "steps")):
        if given in overrides and other not in overrides:
            settings[other] = 0
    if method == "dense" and (others := sorted(overrides.keys() - _DENSE_SETTINGS)):
        raise CrossviewError(
            f"dense takes no {others[0]}: choose from {', '.join(_DENSE_SETTINGS)}"
        )
    recipe = validated(Recipe, settings, Recipe.model_fields)
    if recipe.depth and method != "rgbd_ema":
        raise CrossviewError("only rgbd_ema takes depth: leave that setting out")
    return recipe
