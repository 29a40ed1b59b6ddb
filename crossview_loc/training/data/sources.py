"""What a path is, and the training split or the test tasks that it gives."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from crossview_loc.config import Config
from crossview_loc.errors import CrossviewError
from crossview_loc.evaluation.ranking import Rules
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights import is_bag, is_flight, open_flight
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.pack import MapPack
from crossview_loc.maps.tiling import STRIDE_PX
from crossview_loc.training.data import area
from crossview_loc.training.data.benchmarks import open_benchmark
from crossview_loc.training.data.flights import flight_sightings
from crossview_loc.training.data.split import Split, Task, both_ways


@dataclass(frozen=True, slots=True)
class Sources:
    """One map, one benchmark's folder, or flights over `map`."""

    paths: Sequence[Path]
    map: Path | None = None
    truth: Path | None = None
    gnss_topic: str = ""
    same_area: bool = False
    config: Config = Config()  # noqa: RUF009 (frozen)
    progress: bool = False

    def __post_init__(self) -> None:
        for path in self.paths:
            if not path.exists():
                raise CrossviewError(f"there is nothing at {path}: give a map, flight or data set")
        if len(self.paths) != 1 and (self.truth or not self._are_flights):
            raise CrossviewError(
                "give one map, one data set, or flights that each hold their truth"
            )

    def training_split(self, heights_agl_m: Sequence[float] | None, seed: int) -> Split:
        if self.paths[0].is_dir() and not self._are_flights:
            return open_benchmark(self.paths[0], self.same_area).train()
        pack = self._pack()
        low_m, high_m = pack.manifest.heights_agl_m
        heights_agl_m = heights_agl_m or (low_m, high_m)
        if not low_m <= heights_agl_m[0] <= heights_agl_m[1] <= high_m:
            raise CrossviewError(
                f"--heights must be LOW then HIGH, within the pack's {low_m:g} to {high_m:g} m: "
                "for others, train on a pack made with `crossview map --heights`"
            )
        sightings = list(area.rendered_sightings(pack, heights_agl_m, seed))
        if self._are_flights:
            real = self._sightings(pack)
            # Real frames are few and worth more, so they make up half of what is seen.
            sightings += real * max(1, len(sightings) // len(real))
        return area.pair_with_tiles(sightings, area.TRAINING_STRIDE_PX)

    def tasks(self) -> tuple[list[Task], Rules]:
        if self._are_flights:
            split = area.pair_with_tiles(self._sightings(self._pack()), STRIDE_PX)
            return both_ways(split), Rules(trapezoid_ap=False, positions="earth")
        benchmark = open_benchmark(self.paths[0], self.same_area)
        return benchmark.tasks(), benchmark.rules

    @property
    def _are_flights(self) -> bool:
        return bool(self.paths) and all(map(is_flight, self.paths))

    def _pack(self) -> MapPack:
        path = self.map if self._are_flights else self.paths[0]
        if path is None:
            raise CrossviewError("a flight needs the map of its area: pass --map")
        return area.reopened(open_map(path, progress=self.progress))

    def _sightings(self, pack: MapPack) -> list[area.Sighting]:
        sightings: list[area.Sighting] = []
        skipped: list[str] = []
        for path in self.paths:
            folder = path if path.is_dir() else path.parent
            own = path if is_bag(path) else folder / "truth.csv"
            truth = Truth(self.truth or own, self.gnss_topic)
            flight = tqdm(open_flight(path, self.config), "Placing", disable=not self.progress)
            frames = ((frame, truth.at(frame.name, frame.time_s)) for frame in flight)
            sightings += flight_sightings(frames, pack, skipped)
        if not sightings:
            raise CrossviewError(
                f"no frame can be placed on the map ({'; '.join(skipped[:1])}): check that the "
                "flight has GNSS and lies on it"
            )
        if skipped:
            logging.getLogger(__name__).warning(
                "Skipped %d frames, such as %s", len(skipped), skipped[0]
            )
        return sightings
