"""The `dense` re-ranker: redraw the view at each proposal, match its blocks, and solve the pose."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crossview_loc.errors import NoFixError
from crossview_loc.records import Candidate, Fix, Frame
from crossview_loc.rerank import gate
from crossview_loc.rerank.base import Reranker, solve_blocks
from crossview_loc.rerank.gate import Registration

# Below this share of the best score, a proposal cannot be the twin of an accepted place.
_CONTENDER_SHARE = 0.6
# Another look, from the solved pose, pays only if this one showed some evidence.
_PROMISING_EVIDENCE = 0.15
_SETTLED_CELLS = 1.5
_MAX_LOOKS = 5


class DenseReranker(Reranker):
    def rerank(self, frame: Frame, candidates: Sequence[Candidate]) -> Fix:
        registrations: list[Registration] = []
        bar = -np.inf
        for candidate in candidates:
            if candidate.score < bar:
                break
            if registration := self.register(frame, candidate):
                registrations.append(registration)
                if registration.is_enough:
                    bar = max(bar, _CONTENDER_SHARE * candidate.score)
        return gate.accept(registrations)

    def register(self, frame: Frame, candidate: Candidate) -> Registration | None:
        """The pose and the evidence at one proposed place, or `None` if nothing fits there."""
        prior, pose, unsettled = self._prior(frame, candidate), candidate.pose, None
        with suppress(NoFixError):
            for number in range(_MAX_LOOKS):
                look = self._look(frame, pose)
                solution = solve_blocks(frame, look, prior)
                registration, moved_cells = self._weigh(frame, look, solution)
                is_settled = number > 0 and moved_cells < _SETTLED_CELLS
                if is_settled or registration.fix.evidence < _PROMISING_EVIDENCE:
                    return registration
                pose, unsettled = solution.pose, replace(registration, can_win=False)
        return unsettled
