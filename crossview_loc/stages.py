"""The retriever and the re-ranker that a configuration names."""

from typing import Protocol

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Candidate, Frame, Proposal, Query, Window
from crossview_loc.rerank.base import Reranker
from crossview_loc.rerank.dense import DenseReranker
from crossview_loc.rerank.keypoints import KeypointReranker
from crossview_loc.rerank.matchers import make_matcher


class Retriever(Protocol):
    def retrieve(self, frame: Frame, window: Window | None = None) -> list[Candidate]:
        """The best distinct places for a rectified frame, best first.

        With a window, only those where the middle of the view lies in it.
        """


def propose(retriever: Retriever, query: Query) -> Proposal:
    if not query.searches:
        return Proposal([])
    try:
        nearby = query.window and retriever.retrieve(query.frame, query.window)
        return Proposal(nearby or retriever.retrieve(query.frame))
    except NoFixError as reason:
        return Proposal([], str(reason))


def make_retriever(pack: MapPack, config: Config) -> Retriever:
    # One needs SciPy's FFT and the other FAISS, and each is slow to import.
    if config.method == "dense":
        from crossview_loc.retrieval.dense import DenseRetriever

        return DenseRetriever(pack, config)
    from crossview_loc.retrieval.tiles import TileRetriever

    return TileRetriever(pack, config)


def make_reranker(pack: MapPack, config: Config) -> Reranker:
    if config.reranker == "dense":
        return DenseReranker(pack, config)
    return KeypointReranker(pack, config, make_matcher(config))
