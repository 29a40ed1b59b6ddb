"""The descriptor network: the first two layers of ResNet-18, written as an ONNX graph."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from crossview_loc.errors import CrossviewError
from crossview_loc.runtime.descriptor import CHANNELS
from crossview_loc.runtime.models import WEIGHTS, weights_path

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
# Block, output channels and stride. Deeper blocks cost more and matched no better.
_BLOCKS = (("layer1.0", 64, 1), ("layer1.1", 64, 1), ("layer2.0", 128, 2), ("layer2.1", 128, 1))
TAP_CHANNELS = 320
HEAD = "head.weight"  # Trained weights have one, and ImageNet's do not.
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225])

type Weights = dict[str, NDArray[np.float32]]


def resnet_path(model: str | Path | None) -> Path:
    """The weights in a folder or file, or else the default ones from the hub."""
    return _download() if model is None else weights_path(Path(model))


def load_weights(model: str | Path | None) -> Weights:
    path = resnet_path(model)
    try:
        return load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise CrossviewError(
            f"cannot read weights at {path} ({error}): put {DEFAULT_MODEL}'s {WEIGHTS} there"
        ) from error


def _download() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(DEFAULT_MODEL, WEIGHTS), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(DEFAULT_MODEL, WEIGHTS))
    except Exception as error:  # The hub's transports share no base class.
        raise CrossviewError(
            f"cannot download {DEFAULT_MODEL} from huggingface.co ({type(error).__name__}): "
            f"connect once, or pass --model with a folder that holds its {WEIGHTS}"
        ) from error


def descriptor_graph(weights: Weights, projection: NDArray[np.float32] | None = None) -> bytes:
    """A graph from RGB bytes (n, height, width, 3) to cells (n, height/8, width/8, channels).

    Cell (i, j) is centred on pixel (8i, 8j). It holds the last three blocks' outputs, each of unit
    length, side by side; or those times `projection`.
    """
    graph = _GraphWriter(weights)
    x = graph.node(
        "Transpose", graph.node("Cast", "image", to=TensorProto.FLOAT), perm=[0, 3, 1, 2]
    )
    x = graph.node("Sub", x, graph.constant(IMAGENET_MEAN[:, None, None]))
    x = graph.node("Mul", x, graph.constant(1 / IMAGENET_STD[:, None, None]))
    x = graph.node("Relu", graph.conv(x, "conv1", "bn1", (64, 3, 7, 7), 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    outputs, inputs = [], 64
    for name, width, stride in _BLOCKS:
        y = graph.conv(x, f"{name}.conv1", f"{name}.bn1", (width, inputs, 3, 3), stride)
        y = graph.conv(graph.node("Relu", y), f"{name}.conv2", f"{name}.bn2", (width, width, 3, 3))
        if stride > 1:
            shortcut = f"{name}.downsample"
            x = graph.conv(x, f"{shortcut}.0", f"{shortcut}.1", (width, inputs, 1, 1), stride)
        x, inputs = graph.node("Relu", graph.node("Add", x, y)), width
        outputs.append(x)

    _, fine, *coarse = outputs
    fine = graph.node("AveragePool", fine, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    cells = graph.node("Concat", *(graph.unit_cells(tap) for tap in (fine, *coarse)), axis=3)
    if HEAD in weights:
        head = graph.weight(HEAD, (CHANNELS, TAP_CHANNELS)).T
        projection = head if projection is None else head @ projection
    if projection is not None:
        cells = graph.node("MatMul", cells, graph.constant(projection))
    return graph.finish(cells)


class _GraphWriter:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: Any, dtype: type[np.generic] = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def conv(self, x: str, conv: str, norm: str, shape: tuple[int, ...], stride: int = 1) -> str:
        """A convolution with its batch norm folded in."""
        kernel = self.weight(f"{conv}.weight", shape)
        weight, bias, mean, variance = (
            self.weight(f"{norm}.{part}", shape[:1])
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = weight / np.sqrt(variance + 1e-5)
        folded = (
            self.constant(kernel * gain[:, None, None, None]),
            self.constant(bias - gain * mean),
        )
        return self.node("Conv", x, *folded, strides=[stride] * 2, pads=[shape[-1] // 2] * 4)

    def unit_cells(self, x: str) -> str:
        x = self.node("Transpose", x, perm=[0, 2, 3, 1])
        length = self.node("ReduceL2", x, self.constant([3], np.int64))
        return self.node("Div", x, self.node("Add", length, self.constant(1e-6)))

    def finish(self, output: str) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            "dense_descriptor",
            [helper.make_tensor_value_info("image", TensorProto.UINT8, ["n", "h", "w", 3])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["n", "i", "j", "c"])],
            self._constants,
        )
        # An old opset and IR, so that a pack also opens on an aircraft with an older runtime.
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        return bytes(model.SerializeToString())

    def weight(self, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        weight = self._weights.get(name)
        if weight is None or weight.shape != shape:
            raise CrossviewError(
                f"the weights have no {name} of shape {shape}: use those of {DEFAULT_MODEL}"
            )
        return weight.astype(np.float32)
