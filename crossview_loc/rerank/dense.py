"""The `dense` re-ranker: redraw the view at each proposal, match its blocks, and solve the pose."""

from collections.abc import Sequence

import numpy as np

from crossview_loc.records import Candidate, Frame, Registration, is_clear
from crossview_loc.rerank.base import Reranker

# Below this share of the best score, a proposal cannot be the twin of an accepted place.
_CONTENDER_SHARE = 0.6


class DenseReranker(Reranker):
    def register(self, frame: Frame, candidates: Sequence[Candidate]) -> list[Registration]:
        registrations: list[Registration] = []
        bar = -np.inf
        for candidate in candidates:
            if candidate.score < bar:
                break
            prior = self._prior(frame, candidate)
            leads = candidate is candidates[0] and is_clear(candidates)
            if registration := self._settle(
                frame, candidate.pose, prior, is_expected=candidate.is_expected, is_clear=leads
            ):
                registrations.append(registration)
                if registration.is_enough:
                    bar = max(bar, _CONTENDER_SHARE * candidate.score)
        return registrations
