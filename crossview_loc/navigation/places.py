"""Where the aircraft may be: one track, and its rivals. docs/navigation.md gives the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Camera
from crossview_loc.geo.ground_view import footprint_m, new_share
from crossview_loc.navigation.belief import Belief
from crossview_loc.navigation.motion import Motion
from crossview_loc.records import Registration, Window
from crossview_loc.rerank import gate

# Where a match was expected, chance has had one try and not a map's worth.
_EXPECTED_EVIDENCE = 0.25
# Rivals count their evidence in what one frame needs alone. No one view may decide.
_TO_WIN = 2.0
_MOST_PER_VIEW = 1.5
_TO_STAY = 0.15
_KEPT_PER_MISS = 0.7
_RUNNER_UP_SHARE = 0.5
_RIVALS = 4
_MIN_NEW_SHARE = 0.05
_KEPT_VIEWS = 40
_MAX_ACCELERATION_M_S2 = 10.0
MAX_SPEED_M_S = 70.0


@dataclass(frozen=True, slots=True)
class Sighting:
    """A registration, and the belief and the ground that go with it."""

    registration: Registration
    belief: Belief
    outline_m: NDArray[np.float64]

    @classmethod
    def of(cls, registration: Registration, camera: Camera, recorded_height_agl_m: float) -> Self:
        belief = Belief.of(registration.fix, recorded_height_agl_m)
        return cls(registration, belief, footprint_m(camera, registration.fix.pose))

    @property
    def evidence(self) -> float:
        return self.registration.fix.evidence

    @property
    def worth(self) -> float:
        return min(self.evidence / self.registration.needed_evidence, _MOST_PER_VIEW)


@dataclass(frozen=True, slots=True)
class Rival:
    """`is_held` marks one whose last view passed the gate alone."""

    belief: Belief
    worth: float
    counted: tuple[NDArray[np.float64], ...]
    is_held: bool

    def seen(self, sighting: Sighting | None, passed: Sighting | None) -> "Rival":
        if sighting is None:
            return Rival(self.belief, self.worth * _KEPT_PER_MISS, self.counted, False)
        worth, counted = self.worth, self.counted
        if (share := new_share(sighting.outline_m, counted)) >= _MIN_NEW_SHARE:
            worth = min(worth + share * sighting.worth, 2 * _TO_WIN)
            counted = (*counted, sighting.outline_m)[-_KEPT_VIEWS:]
        return Rival(self.belief.joined(sighting.belief), worth, counted, sighting is passed)


@dataclass(frozen=True, slots=True)
class Reach:
    """How far the aircraft can have flown since its track was lost."""

    start: Window
    speed_m_s: float
    seconds: float = 0.0

    @property
    def window(self) -> Window:
        mean_speed_m_s = self.speed_m_s + _MAX_ACCELERATION_M_S2 * self.seconds / 2
        flown_m = min(mean_speed_m_s, max(MAX_SPEED_M_S, self.speed_m_s)) * self.seconds
        return replace(self.start, radius_m=self.start.radius_m + flown_m)

    def holds(self, belief: Belief) -> bool:
        window = self.window
        return math.dist(belief.mean[:2], (window.east_m, window.north_m)) < (
            window.radius_m + _radius_m(belief)
        )


@dataclass(frozen=True, slots=True)
class Places:
    """`speed_m_s` is the track's, once odometry has measured it."""

    track: Belief | None = None
    rivals: tuple[Rival, ...] = ()
    reach: Reach | None = None
    speed_m_s: float | None = None

    @property
    def beliefs(self) -> list[Belief]:
        rivals = [rival.belief for rival in self.rivals]
        return [self.track, *rivals] if self.track else rivals

    @property
    def held(self) -> Belief | None:
        """A good fix that has not been believed, because it contradicts what came before."""
        return next((rival.belief for rival in self.rivals if rival.is_held), None)

    def moved(self, motion: Motion | None, seconds: float, slope_sigma_deg: float) -> "Places":
        before = self if motion else replace(self.without_track(), rivals=())
        reach = before.reach and replace(before.reach, seconds=before.reach.seconds + seconds)
        if motion is None:
            return Places(reach=reach)
        best = next(iter(self.beliefs), None)
        scale = best.scale_of(motion) if best else 1.0
        return Places(
            self.track and self.track.moved(motion, slope_sigma_deg),
            tuple(replace(r, belief=r.belief.moved(motion, slope_sigma_deg)) for r in self.rivals),
            reach,
            scale * math.hypot(motion.right_m, motion.ahead_m) / seconds,
        )

    def without_track(self) -> "Places":
        # Stills that never overlapped give no speed, and so rule no place out.
        if self.track is None or self.speed_m_s is None:
            return replace(self, track=None)
        start = Window(self.track.mean[0], self.track.mean[1], _radius_m(self.track))
        return Places(None, self.rivals, Reach(start, self.speed_m_s), self.speed_m_s)

    def weighed(
        self, sightings: Sequence[Sighting], is_searched: bool
    ) -> tuple["Places", Sighting | None]:
        """The places after one frame's matches, and the match that the track took, if any."""
        best = gate.passed([sighting.registration for sighting in sightings])
        passed = next((one for one in sightings if one.registration is best), None)
        usable = [one for one in sightings if one.registration.can_win]
        usable.sort(key=lambda one: -one.evidence)

        if self.track:
            # A weak match does not uphold the track against a good one elsewhere.
            if own := _expected(self.track, [passed] if passed else usable):
                return self._tracking(self.track.joined(own.belief)), own
        elif passed and is_searched and (self.reach is None or self.reach.holds(passed.belief)):
            return self._tracking(passed.belief), passed

        seen = [(rival, _expected(rival.belief, usable)) for rival in self.rivals]
        scored = [(rival.seen(own, passed), own) for rival, own in seen]
        for one in usable:
            scored.append((Rival(one.belief, one.worth, (one.outline_m,), one is passed), one))
        kept: list[tuple[Rival, Sighting | None]] = []
        for rival, own in sorted(scored, key=lambda pair: -pair[0].worth):
            if rival.worth > _TO_STAY and not any(
                rival.belief.agrees_with(k.belief) for k, _ in kept
            ):
                kept.append((rival, own))
        rivals = tuple(rival for rival, _ in kept[:_RIVALS])
        if is_searched and rivals and (own := kept[0][1]) and _has_won(rivals, own, sightings):
            return self._tracking(rivals[0].belief), own
        return replace(self, rivals=rivals), None

    def _tracking(self, track: Belief) -> "Places":
        return Places(track, speed_m_s=self.speed_m_s)


def _expected(belief: Belief, sightings: Sequence[Sighting]) -> Sighting | None:
    return next(
        (s for s in sightings if s.evidence >= _EXPECTED_EVIDENCE and belief.agrees_with(s.belief)),
        None,
    )


def _has_won(rivals: Sequence[Rival], own: Sighting, sightings: Sequence[Sighting]) -> bool:
    best, *others = rivals
    return (
        best.worth >= _TO_WIN
        and all(other.worth <= _RUNNER_UP_SHARE * best.worth for other in others)
        # A twin that the search has only now turned up has had no time to gather evidence.
        and not gate.has_twin(own.registration, [one.registration for one in sightings])
    )


def _radius_m(belief: Belief) -> float:
    return 3 * math.sqrt(np.trace(belief.covariance_m2))
