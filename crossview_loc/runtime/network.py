"""An ONNX graph, ready to run."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from crossview_loc.errors import CrossviewError


class Network:
    def __init__(self, graph: bytes | Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Input sizes differ from call to call, and idle threads must leave the cores to the FFT.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no base class.
            name = graph if isinstance(graph, Path) else "the pack's network"
            raise CrossviewError(
                f"{name} is missing, damaged or not an ONNX graph: copy or export it again"
            ) from error
        self._input_names = [given.name for given in self._session.get_inputs()]
        self.notes: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, *inputs: NDArray[np.generic]) -> NDArray[np.float32]:
        """The first output."""
        return self.run(*inputs)[0]

    def run(self, *inputs: NDArray[np.generic]) -> list[NDArray[Any]]:
        return self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))
