"""The papers' losses. Each takes a whole batch: views and tiles (n, parts, width), row by row."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_loc.training.recipe import Recipe

_GAME4LOC_STEEPNESS = 5.0


class PlaceLoss(nn.Module):
    """ATRPF: each part of each picture names its place, by cross-entropy plus ArcFace."""

    def __init__(self, recipe: Recipe, parts: int, width: int, places: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.classifiers = nn.Parameter(0.001 * torch.randn(parts, width, places))
        self.centres = nn.Parameter(0.01 * torch.randn(parts, width, places), recipe.arcface)

    def forward(self, views: Tensor, tiles: Tensor, places: Tensor, _overlaps: Tensor) -> Tensor:
        recipe = self.recipe
        parts = torch.cat([views, tiles]).transpose(0, 1)
        places = places.repeat(2 * len(parts))
        logits = functional.dropout(parts, recipe.dropout, self.training) @ self.classifiers
        loss = functional.cross_entropy(logits.flatten(0, 1), places)
        if recipe.arcface:
            cosines = functional.normalize(parts, dim=2) @ functional.normalize(self.centres, dim=1)
            loss = loss + arcface(
                cosines.flatten(0, 1), places, recipe.arcface_scale, recipe.arcface_margin_rad
            )
        # The paper sums over its parts and its two branches.
        return loss * 2 * len(parts)


class OverlapLoss(nn.Module):
    """RGBD-EMA: InfoNCE between views and tiles, weighted by how much they overlap."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.is_game4loc = recipe.loss == "game4loc"
        self.log_temperature = nn.Parameter(
            torch.tensor(recipe.temperature).log(), self.is_game4loc
        )

    def forward(self, views: Tensor, tiles: Tensor, _places: Tensor, overlaps: Tensor) -> Tensor:
        views, tiles = (functional.normalize(side.flatten(1), dim=1) for side in (views, tiles))
        logits = views @ tiles.T / self.log_temperature.exp()
        one_way = _game4loc if self.is_game4loc else _equation_10
        return (one_way(logits, overlaps) + one_way(logits.T, overlaps)).mean() / 2


def arcface(cosines: Tensor, places: Tensor, scale: float, margin_rad: float) -> Tensor:
    own_rad = cosines.gather(1, places[:, None]).clamp(-1 + 1e-6, 1 - 1e-6).acos()
    # Past half a turn the cosine would rise again, and reward the wrong way.
    own = (own_rad + margin_rad).clamp(max=math.pi).cos()
    return functional.cross_entropy(scale * cosines.scatter(1, places[:, None], own), places)


def _equation_10(logits: Tensor, overlaps: Tensor) -> Tensor:
    return overlaps * (logits.logsumexp(1) - logits.diagonal())


def _game4loc(logits: Tensor, overlaps: Tensor) -> Tensor:
    trust = (_GAME4LOC_STEEPNESS * overlaps).sigmoid()
    return logits.logsumexp(1) - trust * logits.diagonal() - (1 - trust) * logits.mean(1)
