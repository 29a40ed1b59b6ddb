"""Solving the aircraft's pose from pixels matched to the ground, with priors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossview_loc.config import Accuracy
from crossview_loc.errors import NoFixError
from crossview_loc.geo.attitude import Attitude
from crossview_loc.geo.pose import Pose

_UNKNOWN_TILT_SIGMA_DEG = 20.0
_HEIGHT_SIGMA_SHARE = 0.25
# Roofs, trees and hills stand off the plane by about this share of the flight's height.
RELIEF_SHARE = 0.04
# Blocks overlap fourfold, and neighbouring keypoints share their relief much alike.
_MATCHES_PER_MEASUREMENT = 4
_MAX_SIGMAS = 4.0
_FREE_ITERATIONS, _HELD_ITERATIONS = 4, 2
# Steps for numerical derivatives, in the order of Pose's fields.
_NUDGES = np.array([1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-3, 1e-5, 1e-5])
_TILT, _TILT_AND_SLOPE = slice(4, 6), slice(4, 8)
_NUDGED = np.vstack([np.zeros(8), np.diag(_NUDGES)])


@dataclass(frozen=True, slots=True)
class Prior:
    """What each of Pose's fields is expected to be, and one over its sigma."""

    mean: NDArray[np.float64]
    weight: NDArray[np.float64]

    @classmethod
    def of(cls, proposed: Pose, height_agl_m: float, known: Attitude, trust: Accuracy) -> "Prior":
        known_sigma_deg = trust.gimbal_sigma_deg if known.is_on_gimbal else trust.airframe_sigma_deg
        pitch_sigma_deg, roll_sigma_deg = (
            _UNKNOWN_TILT_SIGMA_DEG if angle is None else known_sigma_deg
            for angle in (known.pitch_deg, known.roll_deg)
        )
        # Sloping ground looks like a tilted camera, yet moves the answer differently.
        slope_sigma = np.tan(np.radians(trust.slope_sigma_deg))
        pitch_deg = proposed.pitch_deg if known.pitch_deg is None else known.pitch_deg
        roll_deg = proposed.roll_deg if known.roll_deg is None else known.roll_deg
        mean = [0, 0, height_agl_m, 0, pitch_deg, roll_deg, 0, 0]
        sigma = [np.inf, np.inf, _HEIGHT_SIGMA_SHARE * height_agl_m, np.inf]
        sigma += [pitch_sigma_deg, roll_sigma_deg, slope_sigma, slope_sigma]
        return cls(np.array(mean), 1 / np.array(sigma))


def fit_pose(
    misses_m: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    ranges_m: NDArray[np.float64],
    trusted: NDArray[np.bool_],
    start: Pose,
    prior: Prior,
    tolerance_m: float,
) -> tuple[Pose, NDArray[np.float64]]:
    """The pose and its position's covariance, from matches of which `trusted` ones lead the way.

    `misses_m` gives, for a stack of states, how far each match lies from where it should. A match
    counts for less the further it is off, and for nothing at three times `tolerance_m`.
    """
    state = start.state
    weights = trusted.astype(np.float64)
    # Relief displaces a point in proportion to its range, so far matches count for less.
    tolerances_m = np.hypot(tolerance_m, RELIEF_SHARE * ranges_m)[:, None]
    spread = 0.5
    # The matches are chosen with the tilt free, or a wrong prior would keep those that suit it.
    free_weight = prior.weight.copy()
    free_weight[_TILT] = 1 / _UNKNOWN_TILT_SIGMA_DEG
    for iteration in range(_FREE_ITERATIONS + _HELD_ITERATIONS):
        residuals_m, *nudged_m = misses_m(state + _NUDGED)
        if 0 < iteration <= _FREE_ITERATIONS:
            squares = np.square(residuals_m / tolerances_m).sum(axis=1)
            weights = np.maximum(1 - squares / 3**2, 0) ** 2
            # Four imagined residuals keep a few lucky matches from claiming a perfect fit.
            spread = np.sqrt((weights @ squares + 4) / (2 * weights.sum() + 4))
        scale = np.sqrt(weights / _MATCHES_PER_MEASUREMENT)[:, None] / (spread * tolerances_m)
        jacobian = ((residuals_m - nudged_m) * scale).reshape(8, -1) / _NUDGES[:, None]
        information = (free_weight if iteration < _FREE_ITERATIONS else prior.weight) ** 2
        covariance = np.linalg.inv(jacobian @ jacobian.T + np.diag(information + 1e-9))
        pull = jacobian @ (residuals_m * scale).ravel() + information * (prior.mean - state)
        state += covariance @ pull
        if not (state[2] > 0 and np.isfinite(state).all()):
            raise NoFixError("no pose fits the matches")
    sigmas = np.abs(state - prior.mean) * prior.weight
    if sigmas.max() > _MAX_SIGMAS:
        raise NoFixError("the pose that fits is far from the known height or tilt")
    # When the view contradicts the known tilt, that prior is worth less than it claimed.
    strain = np.square(sigmas[_TILT_AND_SLOPE]).sum()
    return Pose(*state.tolist()), covariance[:2, :2] * max(1.0, float(strain))
