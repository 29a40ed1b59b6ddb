"""After landing: each frame's position from the fixes after it as well as those before."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from crossview_loc.navigation.belief import Belief
from crossview_loc.navigation.report import Moment


def smoothed(moments: Iterable[Moment], slope_sigma_deg: float) -> Iterator[Moment]:
    """The same moments, a stretch of unbroken odometry at a time."""
    stretch: list[Moment] = []
    for moment in moments:
        if moment.path and not moment.motion:
            yield from reversed(list(_backwards(stretch, slope_sigma_deg)))
            stretch = []
        stretch.append(moment)
    yield from reversed(list(_backwards(stretch, slope_sigma_deg)))


def _backwards(stretch: list[Moment], slope_sigma_deg: float) -> Iterator[Moment]:
    later: Belief | None = None
    for moment in reversed(stretch):
        earlier = moment.belief
        if later and earlier and not later.agrees_with(earlier):
            later = None  # One track replaced another here, and neither says where they part.
        if later and moment.path:
            yield replace(moment, belief=earlier.joined(later) if earlier else later)
        else:
            yield moment
        if moment.matched:
            later = later.joined(moment.matched) if later else moment.matched
        if later and moment.motion:
            later = later.moved(moment.motion.undone(), slope_sigma_deg)
