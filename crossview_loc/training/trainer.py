"""The training loop: seeded, resumable, and the same on one process or many."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_gather
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from crossview_loc.config import available_cores
from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.models import WEIGHTS
from crossview_loc.training import checkpoint
from crossview_loc.training.data.batches import Batches, Pair, Sample
from crossview_loc.training.data.split import Split
from crossview_loc.training.losses import OverlapLoss, PlaceLoss
from crossview_loc.training.networks.atrpf import PART_WIDTH
from crossview_loc.training.networks.published import with_depth
from crossview_loc.training.recipe import Recipe

RESUME = "resume.safetensors"
_MAX_GRADIENT_NORM = 50.0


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
        is_mixed = self.encoder.recipe.mixed_precision and _has_bfloat16(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=is_mixed):
            features = self.encoder.feature_map(images.flatten(0, 1))
        pooled = _gathered(self.encoder.pool(features).unflatten(0, (-1, 2)))[usable]
        views, tiles = self.encoder.embed(pooled.flatten(0, 1)).unflatten(0, (-1, 2)).unbind(1)
        return self.loss(views, tiles, places[usable], overlaps[usable])


def fit(
    split: Split, recipe: Recipe, output: Path, depth: nn.Module | None, progress: bool
) -> Outcome | None:
    """Train into the folder `output`. Under torchrun, only the first process has an outcome."""
    batches = Batches(split, recipe)
    header = checkpoint.Header(
        format_version=checkpoint.FORMAT_VERSION, recipe=recipe, data_sha256=split.sha256()
    )
    with _processes() as (device, rank, ranks):
        if recipe.batch % ranks:
            raise CrossviewError(f"{ranks} processes cannot share a batch of {recipe.batch} evenly")
        torch.manual_seed(recipe.seed)
        is_resumed = (output / RESUME).exists()
        learner = Learner(
            recipe, int(batches.places.max()) + 1, recipe.pretrained and not is_resumed
        )
        learner.to(device).train()
        optimizer = _optimizer(learner, recipe)
        peaks = [group["lr"] for group in optimizer.param_groups]
        # Views then tiles.
        unreadable = torch.zeros(len(split.views) + len(split.tiles), dtype=torch.bool)
        first = _resume(output, header, learner, optimizer, unreadable) if is_resumed else 0
        shared = nn.parallel.DistributedDataParallel(learner) if ranks > 1 else learner
        log = SummaryWriter(str(output / "logs"), purge_step=first) if rank == 0 else None

        feed = _feed(batches, recipe, first, rank, ranks)
        quiet = not progress or rank > 0
        with tqdm(feed, "Training", batches.steps, initial=first, disable=quiet) as bar:
            for step, (pairs, samples) in enumerate(bar, first):
                images = torch.from_numpy(np.array([sample.pictures for sample in samples]))
                bad = _gathered(torch.tensor([s.unreadable for s in samples], device=device).int())
                shots = torch.tensor([(pair.view, len(split.views) + pair.tile) for pair in pairs])
                unreadable[shots[bad.cpu() > 0]] = True
                if (usable := bad.sum(1) == 0).sum() < 2:
                    continue
                places = torch.from_numpy(batches.places[[pair.tile for pair in pairs]])
                overlaps = torch.tensor([pair.iou for pair in pairs])
                # Dropout must not depend on the process, or on where a run was resumed.
                torch.manual_seed(recipe.seed << 32 | step)
                views, tiles = images.to(device).unbind(1)
                images = torch.stack(
                    [with_depth(views, depth, True), with_depth(tiles, depth, False)], 1
                )
                loss = shared(images, usable, places.to(device), overlaps.to(device))
                optimizer.zero_grad()
                loss.backward()
                norm = nn.utils.clip_grad_norm_(learner.parameters(), _MAX_GRADIENT_NORM)
                if not norm.isfinite():
                    raise CrossviewError(f"training diverged at step {step}: lower learning_rate")
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * rate_share(recipe, step, batches.steps)
                optimizer.step()

                bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                if log:
                    log.add_scalar("loss", loss.item(), step)
                    log.add_scalar("gradient_norm", norm.item(), step)
                    log.add_scalar("learning_rate", optimizer.param_groups[-1]["lr"], step)
                    if (step + 1) % recipe.save_every == 0:
                        state = _state(learner, optimizer, unreadable)
                        now = header.model_copy(update={"step": step + 1})
                        checkpoint.write(output / RESUME, state, now)
                        log.flush()
    if log is None:
        return None
    log.close()
    if batches.steps and not optimizer.state:
        raise CrossviewError("too few of the training images can be read: unpack them again")
    done = header.model_copy(update={"step": batches.steps})
    checkpoint.write(output / WEIGHTS, learner.encoder.state_dict(), done)
    (output / RESUME).unlink(missing_ok=True)
    every = (*split.views, *split.tiles)
    names = [every[number].name for number in unreadable.nonzero().flatten().tolist()]
    return Outcome(recipe.title, batches.steps, first, names)


def rate_share(recipe: Recipe, step: int, steps: int) -> float:
    """The learning rate over its peak."""
    warmup = min(1.0, (step + 1) / max(recipe.warmup_share * steps, 1))
    if recipe.schedule == "step":
        return warmup * (1.0 if 3 * step < 2 * steps else 0.1)  # At epoch 80 of 120.
    return warmup * (1 + math.cos(math.pi * step / steps)) / 2


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    return torch.device("cpu")


@contextmanager
def _processes() -> Iterator[tuple[torch.device, int, int]]:
    """The device, this process's rank, and how many there are."""
    device = best_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield device, 0, 1
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()


def _gathered(share: Tensor) -> Tensor:
    # Gradients flow back summed over the processes, which DDP's average then undoes.
    return torch.cat(all_gather(share.contiguous())) if distributed.is_initialized() else share


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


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


def _optimizer(learner: Learner, recipe: Recipe) -> torch.optim.Optimizer:
    old: list[Tensor] = []
    new: list[Tensor] = []
    for name, weight in learner.named_parameters():
        if weight.requires_grad:
            (old if ".backbone." in name and ".se." not in name else new).append(weight)
    groups: list[dict[str, Any]] = [
        {"params": old, "lr": recipe.backbone_learning_rate},
        # Decay would drag the ring ratio, GeM's power and the temperature off their meaning.
        {"params": [weight for weight in new if not weight.ndim], "weight_decay": 0.0},
        {"params": [weight for weight in new if weight.ndim]},
    ]
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=decay)
    return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)


def _state(
    learner: Learner, optimizer: torch.optim.Optimizer, unreadable: Tensor
) -> dict[str, Tensor]:
    moments = {
        f"optimizer.{number}.{name}": value
        for number, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }
    return {**learner.state_dict(), **moments, "unreadable": unreadable}


def _resume(
    output: Path,
    header: checkpoint.Header,
    learner: Learner,
    optimizer: torch.optim.Optimizer,
    unreadable: Tensor,
) -> int:
    tensors, saved = checkpoint.read(output / RESUME)
    if saved.model_copy(update={"step": 0}) != header:
        raise CrossviewError(
            f"{output} holds an unfinished run with other data or settings: repeat its command "
            "to finish it, or choose another folder"
        )
    unreadable.copy_(tensors.pop("unreadable"))
    state = optimizer.state_dict()
    for key in [key for key in tensors if key.startswith("optimizer.")]:
        _, number, name = key.split(".")
        state["state"].setdefault(int(number), {})[name] = tensors.pop(key)
    optimizer.load_state_dict(state)
    learner.load_state_dict(tensors)
    return saved.step
