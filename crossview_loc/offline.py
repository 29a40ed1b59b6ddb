"""Locating a whole recorded flight."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from crossview_loc.config import Config
from crossview_loc.evaluation.metrics import Metrics
from crossview_loc.evaluation.run import save_run
from crossview_loc.evaluation.truth import Truth
from crossview_loc.flights import open_flight
from crossview_loc.localizer import Localizer
from crossview_loc.maps.cache import open_map


def localize(
    flight: str | Path,
    map: str | Path,
    output: str | Path,
    *,
    truth: str | Path | None = None,
    gnss_topic: str = "",
    config: Config | None = None,
    model: str | Path | None = None,
    progress: bool = False,
    smooth: bool = False,
) -> Metrics:
    """Locate each frame of a folder or bag, and save the run in `output`.

    `truth` only scores it, as does `gnss_topic`, which alone means a topic of the flight's bag.
    `model` is what a raster is packed with. A pack's tile index is checked against it.
    `smooth` lets each row use later frames too.
    """
    config = config or Config()
    frames = open_flight(flight, config)
    reference = Truth(truth or flight, gnss_topic) if truth or gnss_topic else None
    localizer = Localizer(open_map(map, model, progress, config.method), config)
    with tqdm(
        _read_ahead(frames), "Locating", len(frames), unit="frame", disable=not progress
    ) as bar:
        estimates = localizer.smooth(bar) if smooth else (localizer.locate(frame) for frame in bar)
        return save_run(estimates, Path(output), config, reference)


def _read_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Decoding a frame takes as long as following it, so the next is decoded meanwhile."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
