"""ATRPF: a ResNet with squeeze-and-excitation, pooled in two square rings about its heatmap."""

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from crossview_loc.errors import CrossviewError
from crossview_loc.training.networks.base import TorchEncoder
from crossview_loc.training.recipe import Recipe

PART_WIDTH = 512
# The square's edge fades over about one cell, which gives its size and place a gradient.
_EDGE_SHARPNESS = 4.0


class Atrpf(TorchEncoder):
    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__(recipe, pretrained)
        resnet = self.backbone
        if type(self.backbone) is not ResNet or recipe.layers > 4:
            raise CrossviewError("atrpf needs a ResNet backbone, and 1 to 4 of its layers")
        for module in resnet.layer4[0].modules():
            if isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
        for number in range(1, 5):
            name, width = f"layer{number}", resnet.feature_info[number]["num_chs"]
            if number > recipe.layers:
                setattr(resnet, name, nn.Identity())
            elif recipe.squeeze_excitation and number > recipe.frozen_layers:
                for block in getattr(resnet, name):
                    block.se = _SqueezeExcitation(width)
        if recipe.frozen_layers:
            stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
            for module in (resnet.conv1, resnet.bn1, *stages[: recipe.frozen_layers]):
                module.requires_grad_(False)

        self.ratio_logit = nn.Parameter(
            torch.tensor(recipe.ring_ratio).logit(), recipe.rings and recipe.learn_ratio
        )
        self.power = nn.Parameter(torch.tensor(3.0 if recipe.gem else 1.0), recipe.gem)
        width = resnet.feature_info[recipe.layers]["num_chs"]
        self.necks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, PART_WIDTH, bias=False), nn.BatchNorm1d(PART_WIDTH))
            for _ in range(2 if recipe.rings else 1)
        )

    def features(self, pixels: Tensor) -> Tensor:
        return self.backbone.forward_features(pixels)

    def regions(self, features: Tensor) -> Tensor:
        """Each cell's share in the inner square and in the ring around it, (n, 2, side, side)."""
        if not self.recipe.rings:
            return torch.ones_like(features[:, :1])
        side = features.shape[2]
        axis = (torch.arange(side, device=features.device) + 0.5) / side - 0.5
        half = self.ratio_logit.sigmoid() / 2
        heat = features.mean(1).flatten(1)
        attention = nn.functional.layer_norm(heat, heat.shape[1:]).softmax(1).view(-1, side, side)
        centre = torch.stack([attention.sum(2), attention.sum(1)], 1).mul(axis).sum(2, keepdim=True)
        centre = torch.minimum(torch.maximum(centre, half - 0.5), 0.5 - half) * self.recipe.heatmap
        down, across = ((half - (axis - centre).abs()) * side * _EDGE_SHARPNESS).sigmoid().unbind(1)
        inner = down[:, :, None] * across[:, None, :]
        return torch.stack([inner, 1 - inner], 1)

    def pool(self, features: Tensor) -> Tensor:
        shares = self.regions(features).flatten(2)
        powers = features.clamp(min=1e-6).pow(self.power).flatten(2)
        return ((shares / shares.sum(2, keepdim=True)) @ powers.mT).pow(1 / self.power)

    def embed(self, pooled: Tensor) -> Tensor:
        return torch.stack([neck(pooled[:, part]) for part, neck in enumerate(self.necks)], 1)


class _SqueezeExcitation(nn.Module):
    """Its gain starts at one, so that the pretrained backbone starts unharmed."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(width, width // 16)
        self.excite = nn.Linear(width // 16, width)
        nn.init.zeros_(self.excite.weight)
        nn.init.zeros_(self.excite.bias)

    def forward(self, features: Tensor) -> Tensor:
        gain = 2 * self.excite(self.squeeze(features.mean((2, 3))).relu()).sigmoid()
        return features * gain[:, :, None, None]
