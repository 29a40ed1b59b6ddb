"""A position for every frame: it follows the camera, asks for matches, and weighs them."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.geo.geodesy import LocalFrame
from crossview_loc.geo.pose import Pose
from crossview_loc.intake import Intake
from crossview_loc.navigation.calibration import Calibration
from crossview_loc.navigation.motion import Motion
from crossview_loc.navigation.places import Places, Sighting
from crossview_loc.navigation.reckoning import Reckoning
from crossview_loc.navigation.report import Moment, Reporter
from crossview_loc.records import BadFrame, Estimate, Frame, Query, Verdict, Window
from crossview_loc.rerank import gate

# While a track lives without good matches, the map is searched this often for where it went.
_SEARCH_PERIOD_S = 2.0
# A look finds ground this far from where it was expected.
_LOOK_HEIGHTS = 0.05
_VIEW_HEIGHTS = 2.0
_HIGH_M = 250.0
_STAMP_SLACK_S = 1e-3
_NO_MATCH_YET = "no match with the map yet"
_HELD = "a fix contradicts the track, and is held until it is confirmed"


@dataclass(frozen=True, slots=True)
class _Asked:
    """Things as they stood when a frame went to be matched, and the steps since."""

    frame: Frame
    rest: Pose
    places: Places
    is_searched: bool
    steps: list[tuple[Motion | None, float]] = field(default_factory=list)


class Navigator:
    """Give it each frame with `follow`. When that returns a query, give `fuse` its verdict.

    Frames may come in between, and none of them asks again.
    """

    def __init__(self, frame: LocalFrame, config: Config) -> None:
        self._config = config
        self._intake = Intake(config)
        self.reporter = Reporter(frame, config)
        self.reckoning = Reckoning(config)
        self.moment = Moment("", None, _NO_MATCH_YET)
        self.reset()
        if start := config.navigation.start_lat_lon_deg:
            self.reset(Window(*frame.to_east_north_m(*start), config.navigation.start_radius_m))

    @property
    def estimate(self) -> Estimate:
        """For the latest frame."""
        return self.reporter.estimate(self.moment)

    def reset(self, hint: Window | None = None) -> None:
        """Forget all that the map has shown. A hint says where to search first, and no more."""
        self.calibration = Calibration()
        self._places, self._hint = Places(), hint
        self._asked: _Asked | None = None
        self._asked_s = self._searched_s = -math.inf
        self._was_narrow = self._is_firm = False
        self._reason = _NO_MATCH_YET

    def follow(self, given: Frame | BadFrame, must_match: bool = False) -> Query | None:
        try:
            frame = self._intake.admit(given)
            if self._config.each_frame:
                self.reset()
                self.reckoning = Reckoning(self._config)
            self.reckoning.check_is_live(frame)
        except NoFixError as reason:
            self.moment = Moment(given.name, given.time_s, str(reason))
            if motion := self.reckoning.by_outside(given.time_s, given.odometry):
                self._step(self.moment, motion, motion.seconds)
            return None
        corrected = self.calibration.corrected(frame)
        # The filter follows the height's scale itself, hill by hill.
        step = self.reckoning.by_image(replace(corrected, height_agl_m=frame.height_agl_m))
        self._step(Moment(frame.name, frame.time_s, ""), *step)
        waited_s = self.reckoning.clock_s - self._asked_s + _STAMP_SLACK_S
        if self._asked or (waited_s < self._config.navigation.match_period_s and not must_match):
            return None
        query = self._query(corrected)
        self._asked = _Asked(frame, self.reckoning.rest, self._places, query.searches)
        return query

    def fuse(self, verdict: Verdict) -> None:
        """Weigh the matches at their frame's time, then take the steps since then again."""
        asked, self._asked = self._asked, None
        if asked is None:
            return
        frame, sightings = asked.frame, []
        for registration in verdict.registrations:
            with suppress(NoFixError):
                sightings.append(Sighting.of(registration, frame.camera, asked.rest.height_agl_m))
        self._places, taken = asked.places.weighed(sightings, asked.is_searched)
        self._is_firm = taken is not None and taken.registration.is_enough
        best = gate.passed(verdict.registrations)
        self._reason = verdict.reason or (best if isinstance(best, str) else _NO_MATCH_YET)
        if taken:
            pose, self._hint, self._was_narrow = taken.registration.fix.pose, None, False
            if self._is_firm:
                self.calibration.learn(frame, pose)
            if all(motion for motion, _ in asked.steps):
                rest = asked.rest
                self.reckoning.retilt(
                    pose.pitch_deg - rest.pitch_deg, pose.roll_deg - rest.roll_deg
                )
        for step in asked.steps:
            self._move(*step)
        if self.moment.path is None:
            return
        moment = replace(self.moment, reason="")
        if taken and not asked.steps:
            path = Pose(*self.moment.path.state[:4].tolist(), *pose.state[4:].tolist())
            moment = replace(moment, path=path, matched=taken.belief)
        self._conclude(moment)

    def _step(self, moment: Moment, motion: Motion | None, seconds: float) -> None:
        if self._asked:
            self._asked.steps.append((motion, seconds))
        self._move(motion, seconds)
        path, velocity_m_s = self.reckoning.path, self.reckoning.velocity_m_s
        self._conclude(replace(moment, path=path, motion=motion, velocity_m_s=velocity_m_s))

    def _move(self, motion: Motion | None, seconds: float) -> None:
        self._places = self._places.moved(motion, seconds, self._config.accuracy.slope_sigma_deg)
        if self._places.track and self.reporter.is_spent(self._places.track):
            self._places = self._places.without_track()

    def _conclude(self, moment: Moment) -> None:
        track, held = self._places.track, self._places.held
        if track and held:
            track = track.widened_to(held)
        reason = _HELD if held else "" if track else self._reason
        self.moment = replace(moment, belief=track, reason=moment.reason or reason)

    def _query(self, frame: Frame) -> Query:
        places, clock_s = self._places, self.reckoning.clock_s
        self._asked_s = clock_s
        expected = [belief.place(self.reckoning.path) for belief in places.beliefs]
        if places.track and not places.held:
            sigma_m = math.sqrt(np.trace(places.track.covariance[:2, :2]))
            is_due = not self._is_firm and clock_s - self._searched_s >= _SEARCH_PERIOD_S
            if not is_due and sigma_m < _LOOK_HEIGHTS * expected[0].height_agl_m + 3:
                return Query(frame, expected, searches=False)
        self._searched_s = clock_s
        # Every other search is of the whole map, in case the hint or the old track is wrong.
        window = self._hint or (places.reach.window if places.reach else None)
        window = None if self._was_narrow else window
        self._was_narrow = window is not None
        if window:
            height_agl_m = _HIGH_M if math.isnan(frame.height_agl_m) else frame.height_agl_m
            window = replace(window, radius_m=window.radius_m + _VIEW_HEIGHTS * height_agl_m)
        return Query(frame, expected, True, window)
