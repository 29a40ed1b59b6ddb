"""The way of a frame: intake, retrieve, re-rank, navigate."""

from pathlib import Path

from crossview_loc.config import Config
from crossview_loc.errors import NoFixError
from crossview_loc.intake import Intake
from crossview_loc.maps.cache import open_map
from crossview_loc.maps.pack import MapPack
from crossview_loc.navigation.navigator import Navigator
from crossview_loc.records import BadFrame, Estimate, Frame
from crossview_loc.stages import make_reranker, make_retriever


class Localizer:
    """Locates frames on one map: a `.cvmap` pack, or a raster that is packed on first use."""

    def __init__(self, map: MapPack | str | Path, config: Config | None = None) -> None:
        config = config or Config()
        self.pack = map if isinstance(map, MapPack) else open_map(map, method=config.method)
        self._intake = Intake()
        self._retriever = make_retriever(self.pack, config)
        self._reranker = make_reranker(self.pack, config)
        self._navigator = Navigator(self.pack.frame, config)

    def locate(self, frame: Frame | BadFrame) -> Estimate:
        """Search the whole map for one frame. A frame that gives no position gives a reason."""
        try:
            admitted = self._intake.admit(frame)
            candidates = self._retriever.retrieve(admitted)
            fix = self._reranker.rerank(admitted, candidates)
        except NoFixError as reason:
            return self._navigator.update(frame.name, frame.time_s, str(reason))
        return self._navigator.update(frame.name, frame.time_s, fix)
