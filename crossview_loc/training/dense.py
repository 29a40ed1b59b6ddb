"""Training the dense descriptor through the correlation that it is used in."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn

from crossview_loc.rerank.blocks import PATCH_CELLS
from crossview_loc.runtime import resnet
from crossview_loc.runtime.descriptor import CELL_PX, CHANNELS
from crossview_loc.training.networks.dense import DenseNetwork, less_local_mean
from crossview_loc.training.processes import gathered
from crossview_loc.training.recipe import Recipe

_CELL_LENGTH = 6.0  # What the pack's whitening gives.
_NOISE_FLOOR = 2e-4
_FAR_CELLS = 1000


class DenseLearner(nn.Module):
    """Each patch of a view must pick its own place among all those of the batch's maps."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.encoder = DenseNetwork(resnet.load_weights(None))
        self._temperature = recipe.temperature

    @torch.no_grad()
    def start_head(self, batches: Iterable[Tensor]) -> None:
        """On the axes along which places differ most, and dates least."""
        signal = noise = np.zeros((resnet.TAP_CHANNELS,) * 2)
        cells = 0
        for pairs in batches:
            images, seen = _split(pairs)
            taps = less_local_mean(self.encoder.taps(images), seen).unflatten(0, (-1, 2))
            both = seen.unflatten(0, (-1, 2)).all(1)
            views, maps = (side[both].cpu().double() for side in taps.unbind(1))
            signal = signal + (views.T @ views + maps.T @ maps).numpy() / 2
            noise = noise + ((views - maps).T @ (views - maps)).numpy() / 2
            cells += len(views)
        floor = _NOISE_FLOOR * max(cells, 1) * np.eye(len(noise))
        axes = scipy.linalg.eigh(signal, noise + floor)[1][:, ::-1][:, :CHANNELS]
        length = np.sqrt(np.trace(axes.T @ (signal + floor) @ axes) / max(cells, 1))
        self.encoder.head.weight.copy_(torch.tensor(axes.T * _CELL_LENGTH / length))

    def forward(self, images: Tensor, usable: Tensor, _places: Tensor, _overlaps: Tensor) -> Tensor:
        cells = gathered(self.encoder(*_split(images)).unflatten(0, (-1, 2)))[usable]
        (views, view_places), (maps, map_places) = (
            _patches(side, step)
            for side, step in zip(cells.unbind(1), (PATCH_CELLS, 1), strict=True)
        )
        logits = views @ maps.T / (PATCH_CELLS**2 * self._temperature)
        apart = (view_places[:, None] - map_places).abs().amax(2)
        # A neighbouring place is neither right nor wrong.
        losses = logits.masked_fill(apart == 1, -torch.inf).logsumexp(1) - logits[apart == 0]
        is_shared = views.any(1) & maps.any(1)[apart.argmin(1)]
        return (losses * is_shared).sum() / is_shared.sum().clamp(min=1)


def _split(pairs: Tensor) -> tuple[Tensor, Tensor]:
    images = pairs.flatten(0, 1)
    return images[..., :3], images[:, ::CELL_PX, ::CELL_PX, 3] > 127


def _patches(cells: Tensor, step: int) -> tuple[Tensor, Tensor]:
    """Their vectors, and the picture, row and column of each."""
    patches = cells.unfold(1, PATCH_CELLS, step).unfold(2, PATCH_CELLS, step).flatten(3)
    axes = (
        torch.arange(side, dtype=torch.int32, device=cells.device) for side in patches.shape[:3]
    )
    places = torch.cartesian_prod(*axes) * torch.tensor([_FAR_CELLS, step, step]).to(cells.device)
    return patches.flatten(0, 2), places
