"""An ONNX graph with one input and one output, ready to run."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray


class Network:
    def __init__(self, graph: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Input sizes differ from call to call, and idle threads must leave the cores to the FFT.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"]
        )
        self._input_name = self._session.get_inputs()[0].name

    def __call__(self, batch: NDArray[np.generic]) -> NDArray[np.float32]:
        return np.asarray(self._session.run(None, {self._input_name: batch})[0])
