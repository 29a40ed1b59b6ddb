"""RGBD-EMA: a ViT-Adapter over colour and depth, then multi-scale attention and an average."""

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from crossview_loc.errors import CrossviewError
from crossview_loc.training.networks.adapter import Adapter
from crossview_loc.training.networks.base import TorchEncoder
from crossview_loc.training.recipe import Recipe

WIDTH = 768
_GROUPS = 32


class RgbdEma(TorchEncoder):
    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__(recipe, pretrained, img_size=recipe.size_px, dynamic_img_size=False)
        vit = self.backbone
        if type(self.backbone) is not VisionTransformer or vit.patch_embed.patch_size != (16, 16):
            raise CrossviewError("rgbd_ema needs a ViT backbone with patches of 16 px")
        vit.blocks, vit.norm = vit.blocks[: recipe.layers], nn.Identity()
        vit.cls_token = None
        for block in vit.blocks[: recipe.frozen_layers]:
            block.requires_grad_(False)
        if recipe.depth:
            # Depth starts with no say, so that the pretrained filters start unharmed.
            patches = vit.patch_embed.proj
            patches.weight = nn.Parameter(
                nn.functional.pad(patches.weight.data, (0, 0, 0, 0, 0, 1))
            )
            patches.in_channels = 4
        self.adapter = Adapter(
            3 + recipe.depth,
            vit.embed_dim,
            vit.blocks[0].attn.num_heads,
            recipe.size_px // 16,
            recipe.adapter_width,
            recipe.interactions,
        )
        self.widen: nn.Module = nn.Identity()
        if vit.embed_dim != WIDTH:
            self.widen = nn.Conv2d(vit.embed_dim, WIDTH, 1)
        self.attention = MultiScaleAttention(WIDTH, _GROUPS) if recipe.ema else nn.Identity()

    def features(self, pixels: Tensor) -> Tensor:
        vit = self.backbone
        tokens = vit.patch_embed(pixels) + vit.pos_embed[:, -vit.patch_embed.num_patches :]
        return self.attention(self.widen(self.adapter(pixels, tokens, list(vit.blocks))))

    def pool(self, features: Tensor) -> Tensor:
        return features.mean((2, 3))[:, None]


class MultiScaleAttention(nn.Module):
    """EMA. In each group of channels, a strip-pooled branch and a 3 x 3 one weigh each other."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.width = width // groups
        self.strips = nn.Linear(self.width, self.width)
        self.norm = nn.GroupNorm(self.width, self.width)
        self.local = nn.Conv2d(self.width, self.width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        groups = features.reshape(-1, self.width, *features.shape[2:])
        rows, columns = (self.strips(groups.mean(axis).mT).mT.sigmoid() for axis in (3, 2))
        wide = self.norm(groups * rows[:, :, :, None] * columns[:, :, None, :])
        near = self.local(groups)
        weights = torch.add(
            wide.mean((2, 3), keepdim=True).softmax(1) * near,
            near.mean((2, 3), keepdim=True).softmax(1) * wide,
        ).sum(1, keepdim=True)
        return (groups * weights.sigmoid()).reshape(features.shape)
