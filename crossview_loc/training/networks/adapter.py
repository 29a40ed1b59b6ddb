"""ViT-Adapter: a convolutional pyramid that trades features with a plain ViT."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_POINTS = 4
_EXTRA_EXTRACTORS = 2


class Adapter(nn.Module):
    """`side` is that of the ViT's grid. The pyramid's are twice, once and half that."""

    def __init__(
        self, channels: int, width: int, heads: int, side: int, prior_width: int, interactions: int
    ) -> None:
        super().__init__()
        self.sides = (2 * side, side, side // 2)
        self.stem = nn.Sequential(
            _conv(channels, prior_width, 2),
            _conv(prior_width, prior_width, 1),
            _conv(prior_width, prior_width, 1),
            nn.MaxPool2d(3, 2, 1),
        )
        widths = [prior_width * factor for factor in (1, 2, 4, 4)]
        self.stages = nn.ModuleList(_conv(*pair, 2) for pair in pairwise(widths))
        # Their biases tell the levels apart.
        self.lifts = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in widths)
        self.injectors = nn.ModuleList(
            _DeformableAttention(width, heads, [side], self.sides) for _ in range(interactions)
        )
        # Zero at first, so that the pretrained ViT starts unharmed.
        self.gains = nn.Parameter(torch.zeros(interactions, width))
        extra = _EXTRA_EXTRACTORS if interactions >= 4 else 0
        self.extractors = nn.ModuleList(
            _Extractor(width, heads, self.sides) for _ in range(interactions + extra)
        )
        self.norms = nn.ModuleList(nn.GroupNorm(1, width) for _ in widths)

    def forward(self, pixels: Tensor, tokens: Tensor, blocks: Sequence[nn.Module]) -> Tensor:
        """Run the ViT's blocks on its tokens. The four scales are summed on the ViT's grid."""
        priors = [self.stem(pixels)]
        for stage in self.stages:
            priors.append(stage(priors[-1]))
        pyramid = _tokens([self.lifts[level](priors[level]) for level in (1, 2, 3)])

        count, side = len(self.injectors), self.sides[1]
        for number, injector in enumerate(self.injectors):
            tokens = tokens + self.gains[number] * injector(tokens, pyramid)
            for block in blocks[
                len(blocks) * number // count : len(blocks) * (number + 1) // count
            ]:
                tokens = block(tokens)
            for extractor in list(self.extractors)[
                number : number + 1 if number + 1 < count else None
            ]:
                pyramid = extractor(pyramid, tokens)

        fine, middle, coarse = _maps(pyramid, self.sides)
        scales = (
            self.lifts[0](functional.avg_pool2d(priors[0], 4)),
            functional.avg_pool2d(fine, 2),
            middle,
            functional.interpolate(coarse, scale_factor=2.0),
        )
        (plain,) = _maps(tokens, [side])
        fused = [norm(scale + plain) for norm, scale in zip(self.norms, scales, strict=True)]
        return torch.stack(fused).mean(0)


class _DeformableAttention(nn.Module):
    """Each query reads a few points of each source map, at offsets that it chooses."""

    places: Tensor

    def __init__(
        self, width: int, heads: int, query_sides: Sequence[int], source_sides: Sequence[int]
    ) -> None:
        super().__init__()
        self.heads, self.sides = heads, source_sides
        self.query_norm, self.source_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.values, self.output = nn.Linear(width, width // 2), nn.Linear(width // 2, width)
        # For each head, level and point: an offset across, one down, and a weight.
        self.choices = nn.Linear(width, heads * len(source_sides) * _POINTS * 3)
        # Each head starts out looking along its own spoke.
        angles_rad = torch.arange(heads) * 2 * math.pi / heads
        spokes = torch.stack([angles_rad.cos(), angles_rad.sin(), torch.zeros(heads)], 1)
        start = spokes[:, None, None] * torch.arange(_POINTS)[:, None]
        nn.init.zeros_(self.choices.weight)
        self.choices.bias.data.copy_(start.expand(-1, len(source_sides), -1, -1).flatten())
        axes = [(torch.arange(side) + 0.5) * 2 / side - 1 for side in query_sides]
        places = torch.cat([torch.cartesian_prod(axis, axis).flip(1) for axis in axes])
        self.register_buffer("places", places[:, None], persistent=False)

    def forward(self, queries: Tensor, sources: Tensor) -> Tensor:
        count, levels = queries.shape[1], len(self.sides)
        choices = self.choices(self.query_norm(queries)).float()
        choices = choices.unflatten(2, (self.heads, levels * _POINTS, 3)).transpose(1, 2)
        choices = choices.flatten(0, 1)
        offsets = choices[..., :2].split(_POINTS, 2)
        values = self.values(self.source_norm(sources)).float()
        values = values.unflatten(2, (self.heads, -1)).transpose(1, 2).flatten(0, 1)
        samples = [
            functional.grid_sample(source, self.places + offset * (2 / side), align_corners=False)
            for source, offset, side in zip(
                _maps(values, self.sides), offsets, self.sides, strict=True
            )
        ]
        read = (torch.cat(samples, 3) * choices[:, None, ..., 2].softmax(3)).sum(3)
        return self.output(read.reshape(-1, self.output.in_features, count).mT)


class _Extractor(nn.Module):
    def __init__(self, width: int, heads: int, sides: Sequence[int]) -> None:
        super().__init__()
        self.sides = sides
        self.attention = _DeformableAttention(width, heads, sides, sides[1:2])
        self.narrow = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width // 4))
        self.mix = nn.Conv2d(width // 4, width // 4, 3, padding=1, groups=width // 4)
        self.widen = nn.Sequential(nn.GELU(), nn.Linear(width // 4, width))

    def forward(self, pyramid: Tensor, tokens: Tensor) -> Tensor:
        pyramid = pyramid + self.attention(pyramid, tokens)
        mixed = [self.mix(level) for level in _maps(self.narrow(pyramid), self.sides)]
        return pyramid + self.widen(_tokens(mixed))


def _conv(inputs: int, outputs: int, stride: int) -> nn.Module:
    # Not batch norm, which would tie a picture's features to how the batch is shared out.
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(8, outputs), nn.ReLU())


def _tokens(maps: Sequence[Tensor]) -> Tensor:
    return torch.cat([level.flatten(2).mT for level in maps], 1)


def _maps(tokens: Tensor, sides: Sequence[int]) -> list[Tensor]:
    levels = tokens.split([side * side for side in sides], 1)
    return [level.mT.unflatten(2, (side, side)) for level, side in zip(levels, sides, strict=True)]
