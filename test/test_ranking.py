"""The retrieval metrics, against values worked by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossview_loc.evaluation.ranking import Rules, average_precision, chance, score_query


@pytest.mark.parametrize(
    ("ranks", "plain", "trapezoid"),
    [
        ([1], 1, 1),
        ([2], 0.5, 0.25),
        ([1, 3], (1 + 2 / 3) / 2, (1 + (1 / 2 + 2 / 3) / 2) / 2),
        ([2, 5], (1 / 2 + 2 / 5) / 2, (1 / 4 + (1 / 4 + 2 / 5) / 2) / 2),
    ],
)
def test_average_precision(ranks, plain, trapezoid):
    assert average_precision(np.array(ranks), False) == pytest.approx(plain)
    assert average_precision(np.array(ranks), True) == pytest.approx(trapezoid)


@given(st.sets(st.integers(1, 50), min_size=1), st.booleans())
def test_average_precision_falls_when_the_last_answer_does(ranks, trapezoid):
    ranks = np.array(sorted(ranks))
    worse = np.append(ranks[:-1], ranks[-1] + 1)
    assert 0 < average_precision(worse, trapezoid) < average_precision(ranks, trapezoid) <= 1


def test_chance():
    assert chance(10, 1, 5) == pytest.approx(0.5)
    assert chance(10, 2, 5) == pytest.approx(1 - 5 * 4 / (10 * 9))
    assert chance(3, 1, 5) == 1


def test_gta_uav_measures_metres():
    is_right = np.arange(20) == 5
    best_m = np.array([(300, 400), (0, 0), (1000, 0), (0, 100), (0, 400)])
    figures = score_query(is_right, Rules(False, "plane"), (0, 0), best_m)
    assert [figures[f"Recall@{k}"] for k in (1, 5, 10)] == [0, 0, 1]
    assert figures["AP"] == pytest.approx(1 / 6)
    assert figures["SDM@1"] == pytest.approx(math.exp(-0.5))
    assert figures["SDM@3"] == pytest.approx((3 * math.exp(-0.5) + 2 + math.exp(-1)) / 6)
    assert [figures[f"Dis@{k}"] for k in (1, 3, 5)] == pytest.approx([500, 500, 400])


def test_denseuav_measures_sdm_in_degrees():
    rules = Rules(True, "earth", sdm_in_degrees=True)
    figures = score_query(np.array([True]), rules, (60, 120), np.array([(60, 120.0002)]))
    assert figures["SDM@1"] == pytest.approx(math.exp(-1))
    assert figures["Dis@1"] == pytest.approx(11.12, abs=0.01)
