"""What the two encoders share: pixels in, a pretrained backbone, and unit vectors out."""

from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from crossview_loc.errors import CrossviewError
from crossview_loc.training.recipe import Recipe


class TorchEncoder(nn.Module):
    """`features`, `pool` and `embed` in turn. Only `embed` may look across the batch."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: Recipe, pretrained: bool, **options: Any) -> None:
        super().__init__()
        self.recipe = recipe
        self.backbone: Any = _backbone(recipe.backbone, pretrained, options)
        settings: Any = self.backbone.pretrained_cfg
        for name, of_depth in (("mean", 0.0), ("std", 1.0)):
            values = torch.tensor([*settings[name], *[of_depth] * recipe.depth])
            self.register_buffer(name, 255 * values[:, None, None])

    def features(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def pool(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def embed(self, pooled: Tensor) -> Tensor:
        """One or more parts, (n, parts, width)."""
        return pooled

    def feature_map(self, images: Tensor) -> Tensor:
        """From bytes (n, size, size, 3 or 4)."""
        return self.features((images.permute(0, 3, 1, 2).float() - self.mean) / self.std).float()

    def describe(self, features: Tensor) -> Tensor:
        parts = nn.functional.normalize(self.embed(self.pool(features)), dim=2)
        return nn.functional.normalize(parts.flatten(1), dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.describe(self.feature_map(images))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Batch statistics would make a picture's features depend on how the batch is shared out.
        self.backbone.eval()
        return self


def _backbone(name: str, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    # A name such as hf-hub:x would make a checkpoint choose what is fetched.
    if not timm.is_model(name):
        raise CrossviewError(f"timm has no backbone {name}: name one such as resnet18.a1_in1k")
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except TypeError as error:
        raise CrossviewError(f"{name} is not a ViT, which rgbd_ema needs") from error
    except Exception as error:  # The hub's transports share no base class.
        raise CrossviewError(
            f"cannot download timm/{name} from huggingface.co ({type(error).__name__}): "
            "connect once, or copy it into the hub's cache"
        ) from error
