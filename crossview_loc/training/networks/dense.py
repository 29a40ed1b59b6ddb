"""The dense descriptor in torch. It computes what runtime/resnet.py and descriptor.py do."""

from typing import Self

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_loc.runtime import resnet
from crossview_loc.runtime.descriptor import CHANNELS, LENGTH_FLOOR, LOCAL_MEAN_CELLS


class DenseNetwork(nn.Module):
    """Its state has the names of timm's ResNet-18, and `head.weight`."""

    def __init__(self, weights: resnet.Weights) -> None:
        super().__init__()
        whole = timm.create_model("resnet18")
        self.conv1, self.bn1, self.layer1, self.layer2 = map(
            whole.get_submodule, ("conv1", "bn1", "layer1", "layer2")
        )
        self.head = nn.Linear(resnet.TAP_CHANNELS, CHANNELS, bias=False)
        state = self.state_dict()
        self.load_state_dict(state | {n: torch.tensor(weights[n]) for n in state if n in weights})
        self.to(memory_format=torch.channels_last).eval()

    def train(self, mode: bool = True) -> Self:
        """Batch norm stays frozen: a few aerial crops give far worse statistics than it has."""
        return super().train(False)

    def taps(self, images: Tensor) -> Tensor:
        """RGB bytes (n, height, width, 3) as raw cells (n, rows, columns, channels)."""
        mean, std = (
            torch.tensor(values, dtype=torch.float32, device=images.device)
            for values in (resnet.IMAGENET_MEAN, resnet.IMAGENET_STD)
        )
        x = self.bn1(self.conv1(((images - mean) / std).permute(0, 3, 1, 2))).relu()
        x = self.layer1(functional.max_pool2d(x, 3, 2, 1))
        taps = [functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False)]
        for block in self.layer2.children():
            taps.append(x := block(x))
        return torch.cat([functional.normalize(tap) for tap in taps], 1).permute(0, 2, 3, 1)

    def forward(self, images: Tensor, seen: Tensor) -> Tensor:
        """Cells of about unit length, and zero where `seen` (n, rows, columns) is not."""
        cells = less_local_mean(self.head(self.taps(images)), seen)
        return cells * (cells.square().sum(3, keepdim=True) + LENGTH_FLOOR**2).rsqrt()


def less_local_mean(cells: Tensor, seen: Tensor) -> Tensor:
    weight = seen[..., None].float()
    layers = torch.cat([cells * weight, weight], 3).permute(0, 3, 1, 2)
    for shape in ((LOCAL_MEAN_CELLS, 1), (1, LOCAL_MEAN_CELLS)):
        layers = functional.avg_pool2d(layers, shape, 1, [side // 2 for side in shape])
    local_sum, local_weight = layers.permute(0, 2, 3, 1).split(cells.shape[3], 3)
    return (cells - local_sum / local_weight.clamp(min=1e-3)) * weight
