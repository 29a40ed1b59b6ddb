"""The training loop: seeded, resumable, and the same on one process or many."""

import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from crossview_loc.config import available_cores
from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.models import WEIGHTS
from crossview_loc.training import checkpoint
from crossview_loc.training.data.batches import Batches, Pair, Sample
from crossview_loc.training.dense import DenseLearner
from crossview_loc.training.losses import OverlapLoss, PlaceLoss
from crossview_loc.training.networks.atrpf import PART_WIDTH
from crossview_loc.training.networks.depth import with_depth
from crossview_loc.training.processes import gathered, has_bfloat16, joined
from crossview_loc.training.recipe import Recipe
from crossview_loc.training.resume import RESUME, RunState

_MAX_GRADIENT_NORM = 50.0
_HEAD_BATCHES = 100
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Outcome:
    title: str
    steps: int
    resumed_at: int
    unreadable: list[str]

    def __str__(self) -> str:
        resumed = f", resumed at step {self.resumed_at}" if self.resumed_at else ""
        skipped = "".join(f"\n  {name}" for name in self.unreadable[:10])
        return (
            f"Trained {self.title} for {self.steps} steps{resumed}. "
            f"Unreadable images skipped: {len(self.unreadable)}{skipped}"
        )


class Learner(nn.Module):
    """An encoder and its loss. Each process pools its share; all see the whole batch after."""

    def __init__(self, recipe: Recipe, places: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = checkpoint.make_encoder(recipe, pretrained)
        self.loss: nn.Module = OverlapLoss(recipe)
        if recipe.method == "atrpf":
            self.loss = PlaceLoss(recipe, 1 + recipe.rings, PART_WIDTH, places)

    def forward(self, images: Tensor, usable: Tensor, places: Tensor, overlaps: Tensor) -> Tensor:
        """`images` is this process's (pairs, 2, size, size, channels). The rest are for all."""
        device = images.device
        is_mixed = self.encoder.recipe.mixed_precision and has_bfloat16(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=is_mixed):
            features = self.encoder.feature_map(images.flatten(0, 1))
        pooled = gathered(self.encoder.pool(features).unflatten(0, (-1, 2)))[usable]
        views, tiles = self.encoder.embed(pooled.flatten(0, 1)).unflatten(0, (-1, 2)).unbind(1)
        return self.loss(views, tiles, places[usable], overlaps[usable])


def fit(
    batches: Batches, recipe: Recipe, output: Path, depth: nn.Module | None, progress: bool
) -> Outcome | None:
    """Train into the folder `output`. Under torchrun, only the first process has an outcome."""
    split = batches.split
    shots = (*split.views, *split.tiles)
    header = checkpoint.Header(
        format_version=checkpoint.FORMAT_VERSION, recipe=recipe, data_sha256=split.sha256()
    )
    with joined() as (device, rank, ranks):
        if recipe.batch % ranks:
            raise CrossviewError(f"{ranks} processes cannot share a batch of {recipe.batch} evenly")
        torch.manual_seed(recipe.seed)
        is_resumed = (output / RESUME).exists()
        learner = _learner(batches, recipe, is_resumed, device).train()
        optimizer = _optimizer(learner, recipe)
        state = RunState(header, learner, optimizer, torch.zeros(len(shots), dtype=torch.bool))
        first = state.restore(output) if is_resumed else 0
        shared = nn.parallel.DistributedDataParallel(learner) if ranks > 1 else learner
        log = SummaryWriter(str(output / "logs"), purge_step=first) if rank == 0 else None

        feed = _feed(batches, recipe, first, rank, ranks)
        with tqdm(
            feed, "Training", batches.steps, initial=first, disable=not (progress and log)
        ) as bar:
            for step, (pairs, samples) in enumerate(bar, first):
                bad = gathered(torch.tensor([s.unreadable for s in samples], device=device).int())
                numbers = torch.tensor([(p.view, len(split.views) + p.tile) for p in pairs])
                state.unreadable[numbers[bad.cpu() > 0]] = True
                if (usable := bad.sum(1) == 0).sum() < 2:
                    continue
                # Dropout must not depend on the process, or on where a run was resumed.
                torch.manual_seed(recipe.seed * 1_000_003 + step)
                loss = shared(
                    _images(samples, depth, device),
                    usable,
                    torch.tensor(batches.places[[pair.tile for pair in pairs]], device=device),
                    torch.tensor([pair.iou for pair in pairs], device=device),
                )
                figures = _descend(state, loss, rate_share(recipe, step, batches.steps))
                bar.set_postfix(loss=figures["loss"], refresh=False)
                if log is None:
                    continue
                for name, value in figures.items():
                    log.add_scalar(name, value, step)
                if (step + 1) % recipe.save_every == 0:
                    log.flush()
                    state.save(output, step + 1)
                    _LOG.info("Step %d of %d: loss %.3f", step + 1, batches.steps, figures["loss"])
    if log is None:
        return None
    log.close()
    if batches.steps and not optimizer.state:
        raise CrossviewError("too few of the training images can be read: unpack them again")
    checkpoint.write(output / WEIGHTS, learner.encoder.state_dict(), header.at(batches.steps))
    (output / RESUME).unlink(missing_ok=True)
    names = [shot.name for shot in compress(shots, state.unreadable.tolist())]
    return Outcome(recipe.title, batches.steps, first, list(dict.fromkeys(names)))


def _learner(
    batches: Batches, recipe: Recipe, is_resumed: bool, device: torch.device
) -> Learner | DenseLearner:
    if recipe.method != "dense":
        places = int(batches.places.max()) + 1
        return Learner(recipe, places, recipe.pretrained and not is_resumed).to(device)
    learner = DenseLearner(recipe).to(device)
    first = islice(_feed(batches, recipe, 0, 0, 1), _HEAD_BATCHES)
    learner.start_head(_images(samples, None, device) for _, samples in first)
    return learner


def rate_share(recipe: Recipe, step: int, steps: int) -> float:
    """The learning rate over its peak."""
    warmup = min(1.0, (step + 1) / max(recipe.warmup_share * steps, 1))
    if recipe.schedule == "step":
        return warmup * (1.0 if 3 * step < 2 * steps else 0.1)  # At epoch 80 of 120.
    return warmup * (1 + math.cos(math.pi * step / steps)) / 2


def _images(samples: Sequence[Sample], depth: nn.Module | None, device: torch.device) -> Tensor:
    views, tiles = torch.tensor(np.array([s.pictures for s in samples]), device=device).unbind(1)
    return torch.stack([with_depth(views, depth, True), with_depth(tiles, depth, False)], 1)


def _descend(state: RunState, loss: Tensor, share_of_peak: float) -> dict[str, float]:
    state.optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(state.learner.parameters(), _MAX_GRADIENT_NORM)
    if not norm.isfinite():
        raise CrossviewError("training diverged: lower learning_rate, and use another folder")
    for group in state.optimizer.param_groups:
        group["lr"] = group["peak"] * share_of_peak
    state.optimizer.step()
    return {"loss": loss.item(), "gradient_norm": norm.item(), "learning_rate": group["lr"]}


def _feed(
    batches: Batches, recipe: Recipe, first: int, rank: int, ranks: int
) -> Iterator[tuple[Sequence[Pair], list[Sample]]]:
    """Each step's pairs and this process's share of their pictures, drawn one step ahead."""
    share = recipe.batch // ranks
    with ThreadPoolExecutor(max(1, available_cores() // ranks // 2)) as pool:

        def ordered() -> Iterator[tuple[Sequence[Pair], list[Future[Sample]]]]:
            for step, pairs in islice(enumerate(batches), first, batches.steps):
                slots = range(rank * share, (rank + 1) * share)
                randoms = {at: np.random.default_rng([recipe.seed, step, at, 1]) for at in slots}
                yield pairs, [pool.submit(batches.sample, pairs[at], randoms[at]) for at in slots]
            yield (), []

        for (pairs, futures), _ in pairwise(ordered()):
            yield pairs, [future.result() for future in futures]


def _optimizer(learner: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.method == "dense":
        # Rates are shares of each tensor's own size, so that none is swept away.
        return torch.optim.Adam(
            {
                "params": [weight],
                "peak": weight.detach().square().mean().sqrt().item()
                * (recipe.learning_rate if "head" in name else recipe.backbone_learning_rate),
            }
            for name, weight in learner.named_parameters()
        )
    old: list[Tensor] = []
    new: list[Tensor] = []
    for name, weight in learner.named_parameters():
        if weight.requires_grad:
            (old if ".backbone." in name and ".se." not in name else new).append(weight)
    rate, decay = recipe.learning_rate, recipe.weight_decay
    groups: list[dict[str, Any]] = [
        {"params": old, "peak": recipe.backbone_learning_rate},
        # Decay would drag the ring ratio, GeM's power and the temperature off their meaning.
        {
            "params": [weight for weight in new if not weight.ndim],
            "peak": rate,
            "weight_decay": 0.0,
        },
        {"params": [weight for weight in new if weight.ndim], "peak": rate},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay)
    return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
