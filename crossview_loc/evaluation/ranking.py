"""Retrieval metrics, each as its benchmark defines it. Ranks count from 1."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from crossview_loc.geo.geodesy import haversine_m

RECALL_KS = (1, 5, 10)
DISTANCE_KS = (1, 3, 5)


@dataclass(frozen=True, slots=True)
class Rules:
    """`positions` are metres on a plane, or latitude and longitude; `None` if there are none."""

    trapezoid_ap: bool
    positions: Literal["plane", "earth"] | None = None
    sdm_in_degrees: bool = False


def average_precision(ranks: NDArray[np.int64], trapezoid: bool) -> float:
    """From the ascending ranks of all the right answers."""
    found = np.arange(1, len(ranks) + 1)
    after = found / ranks
    before = np.where(ranks > 1, (found - 1) / np.maximum(ranks - 1, 1), 1.0)
    return float(np.mean((before + after) / 2 if trapezoid else after))


def sdm(distances: NDArray[np.float64], scale: float) -> float:
    """SDM@K from the distances of the best K, best first."""
    return float(np.average(np.exp(-scale * distances), weights=np.arange(len(distances), 0, -1)))


def chance(gallery: int, right: int, k: int) -> float:
    """Recall@K of a random order."""
    return float(hypergeom.sf(0, gallery, right, min(k, gallery)))


def score_query(
    is_right: NDArray[np.bool_],
    rules: Rules,
    position: tuple[float, float] | None,
    best_positions: NDArray[np.float64],
) -> dict[str, float]:
    """From the whole gallery in ranked order, and the positions of its first few."""
    ranks = np.flatnonzero(is_right) + 1
    figures = {f"Recall@{k}": float(ranks[0] <= k) for k in RECALL_KS}
    figures["AP"] = average_precision(ranks, rules.trapezoid_ap)
    figures["chance@5"] = chance(len(is_right), len(ranks), 5)
    if rules.positions and position:
        raw = np.hypot(*(best_positions - position).T)
        metres = raw if rules.positions == "plane" else haversine_m(*position, *best_positions.T)
        distances, scale = (raw, 5000) if rules.sdm_in_degrees else (metres, 0.001)
        figures |= {f"SDM@{k}": sdm(distances[:k], scale) for k in DISTANCE_KS}
        figures |= {f"Dis@{k}": float(metres[:k].mean()) for k in DISTANCE_KS}
    return figures
