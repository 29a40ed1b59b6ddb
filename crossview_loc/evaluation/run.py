"""The folder that a run leaves: its track, a GeoJSON, its metrics and its settings."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import yaml

from crossview_loc.config import Config
from crossview_loc.evaluation.metrics import Metrics, measure
from crossview_loc.evaluation.track import TRACK, TrackWriter, read_track, to_geojson
from crossview_loc.evaluation.truth import Truth
from crossview_loc.files import atomic_write
from crossview_loc.records import Estimate


def save_run(
    estimates: Iterable[Estimate], output: Path, config: Config, truth: Truth | None = None
) -> Metrics:
    """Write rows as they come. An earlier result in `output` stays until this one is whole."""
    output.mkdir(parents=True, exist_ok=True)
    rerun = (output / TRACK).exists()
    folder = Path(tempfile.mkdtemp(prefix="unfinished-", dir=output)) if rerun else output
    _write(folder / "config.yaml", yaml.safe_dump(config.model_dump(), sort_keys=False))
    with (folder / TRACK).open("w", encoding="utf-8", newline="") as file:
        writer = TrackWriter(file)
        for estimate in estimates:
            writer.write(estimate)
    track = read_track(folder)
    _write(folder / "track.geojson", json.dumps(to_geojson(track)))
    metrics = measure(track, truth)
    _write(folder / "metrics.json", json.dumps(asdict(metrics), indent=1))
    if rerun:
        for path in sorted(folder.iterdir()):
            path.replace(output / path.name)
        folder.rmdir()
    return metrics


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
