"""A convolutional graph in 8-bit integers, which a CPU runs in two thirds of the time."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from crossview_loc.geo.camera import Image


def quantized(graph: bytes, examples: Iterable[Image]) -> bytes:
    """The examples set each layer's range."""
    inputs = ({"image": image[None]} for image in examples)
    with tempfile.TemporaryDirectory() as folder:
        path, disabled = Path(folder) / "network.onnx", logging.root.manager.disable
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        try:
            quantize_static(
                onnx.load_from_string(graph),
                path,
                SimpleNamespace(get_next=lambda: next(inputs, None)),
                quant_format=QuantFormat.QOperator,
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                per_channel=True,
                reduce_range=True,  # Or sums overflow on x86 without VNNI.
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
            )
        finally:
            logging.disable(disabled)
        return path.read_bytes()
