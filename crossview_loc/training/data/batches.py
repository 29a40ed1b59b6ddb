"""Which pairs make each batch, and their pictures. Both follow from the seed alone."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, count

import numpy as np

from crossview_loc.errors import CrossviewError, NoFixError
from crossview_loc.geo.camera import Image
from crossview_loc.runtime.encoder import prepare, resized
from crossview_loc.training.data.augment import another_day, reframed
from crossview_loc.training.data.split import Random, Split, brightness
from crossview_loc.training.recipe import Recipe


@dataclass(frozen=True, slots=True)
class Pair:
    view: int
    tile: int
    iou: float


@dataclass(frozen=True, slots=True)
class Sample:
    """A pair's two pictures. One that cannot be read is blank, and marked."""

    pictures: tuple[Image, Image]
    unreadable: tuple[bool, bool]


class Batches:
    def __init__(self, split: Split, recipe: Recipe) -> None:
        self.split, self._recipe = split, recipe
        self._brightness = brightness(split.tiles) if recipe.brightness else None
        self.places = split.places()
        # A class needs each view's own place. InfoNCE also learns from partial overlaps.
        floor = 1.0 if recipe.method == "atrpf" else recipe.min_iou
        overlaps = split.overlaps.tocoo()
        best = split.overlaps.max(axis=1).toarray()[overlaps.row]
        kept = (overlaps.data > floor) | (overlaps.data == best)
        columns = (column[kept].tolist() for column in (overlaps.row, overlaps.col, overlaps.data))
        # ATRPF's epoch visits each place once, as in the code that it builds on.
        groups: dict[int, list[Pair]] = {}
        for number, pair in enumerate(map(Pair, *columns)):
            by_place = recipe.method == "atrpf" and not split.north_up
            groups.setdefault(self.places[pair.tile] if by_place else number, []).append(pair)
        self._groups = list(groups.values())
        if len(self._groups) < recipe.batch:
            raise CrossviewError(
                f"there are {len(self._groups)} pairs or places to learn from, and a batch takes "
                f"{recipe.batch}: give more, or lower it with --set batch=N"
            )
        self.steps = recipe.steps or recipe.epochs * (len(self._groups) // recipe.batch)

    def __iter__(self) -> Iterator[tuple[Pair, ...]]:
        """Without end."""
        size = self._recipe.batch
        for epoch in count():
            random = np.random.default_rng([self._recipe.seed, epoch])
            groups = (self._groups[number] for number in random.permutation(len(self._groups)))
            pairs = [group[random.integers(len(group))] for group in groups]
            if self._recipe.exclusive_sampling:
                yield from exclusive_batches(pairs, self.split, size)
            else:
                yield from (batch for batch in batched(pairs, size) if len(batch) == size)

    def sample(self, pair: Pair, random: Random) -> Sample:
        view = self._picture(pair.view, True, random)
        tile = self._picture(pair.tile, False, random)
        blank = np.zeros((self._recipe.size_px, self._recipe.size_px, 3), np.uint8)
        pictures = blank if view is None else view, blank if tile is None else tile
        return Sample(pictures, (view is None, tile is None))

    def _picture(self, number: int, is_view: bool, random: Random) -> Image | None:
        split, size_px = self.split, self._recipe.size_px
        try:
            rgba = resized((split.views if is_view else split.tiles)[number].draw(random), size_px)
        except NoFixError:
            return None
        if not split.north_up:
            rgba = reframed(rgba, random, 0 if is_view else 180)
        elif is_view or random.random() < 0.5:
            rgba = another_day(rgba, random)
        return prepare(rgba, size_px, self._brightness if is_view else None)


def exclusive_batches(pairs: Iterable[Pair], split: Split, size: int) -> Iterator[tuple[Pair, ...]]:
    """Game4Loc's sampler: no view in a batch overlaps the tile of another pair in it."""
    starts, overlapped = split.overlaps.indptr, split.overlaps.indices
    waiting, filled = deque(pairs), 0
    while True:
        batch: list[Pair] = []
        shown: set[int] = set()
        for _ in range(len(waiting)):
            pair = waiting.popleft()
            own = set(overlapped[starts[pair.view] : starts[pair.view + 1]].tolist())
            if pair.tile in shown or any(other.tile in own for other in batch):
                waiting.append(pair)
                continue
            batch.append(pair)
            shown |= own
            if len(batch) == size:
                break
        if len(batch) < size:
            break
        filled += 1
        yield tuple(batch)
    if not filled:
        raise CrossviewError(
            f"no {size} pairs are clear of each other: lower batch, or turn exclusive_sampling off"
        )
