"""MiDaS depth, as the fourth channel of RGBD-EMA."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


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
