"""The retriever and the re-ranker that a configuration names."""

from typing import Protocol

from crossview_loc.config import Config
from crossview_loc.maps.pack import MapPack
from crossview_loc.records import Candidate, Frame
from crossview_loc.rerank.base import Reranker
from crossview_loc.rerank.dense import DenseReranker
from crossview_loc.rerank.keypoints import KeypointReranker
from crossview_loc.rerank.matchers import make_matcher


class Retriever(Protocol):
    def retrieve(self, frame: Frame) -> list[Candidate]:
        """The best distinct places for a rectified frame, best first."""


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
