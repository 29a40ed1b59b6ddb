"""What an encoder found, and where it looked."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from crossview_loc.geo.camera import Image
from crossview_loc.runtime.encoder import prepare, resized
from crossview_loc.training.networks.base import TorchEncoder

_SIDE_PX, _BORDER_PX = 192, 5
_RIGHT_RGB, _WRONG_RGB, _PLAIN_RGB = (0, 190, 0), (220, 0, 0), (255, 255, 255)


def grad_cam(
    encoder: TorchEncoder, image: torch.Tensor, answer: NDArray[np.float32]
) -> NDArray[np.float32]:
    """How much each cell of one image adds to its likeness to `answer`, from 0 to 1."""
    with torch.no_grad():
        features = encoder.feature_map(image)
    features.requires_grad_()
    likeness = encoder.describe(features)[0] @ torch.from_numpy(answer).to(features)
    (gradient,) = torch.autograd.grad(likeness, features)
    heat = (gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1)[0].relu()
    return (heat / heat.max().clamp(min=1e-30)).cpu().numpy()


def result_row(
    query: Image, heat: NDArray[np.float32], top: Sequence[Image], is_right: NDArray[np.bool_]
) -> Image:
    """The query, its Grad-CAM, then the top answers: green if right, red if wrong."""
    plain = prepare(query, _SIDE_PX)
    colours = cv2.applyColorMap(resized((255 * heat).astype(np.uint8), _SIDE_PX), cv2.COLORMAP_JET)
    panels = [(plain, _PLAIN_RGB), (plain // 2 + colours[..., ::-1] // 2, _PLAIN_RGB)]
    for answer, right in zip(top, is_right, strict=False):
        panels.append((prepare(answer, _SIDE_PX), _RIGHT_RGB if right else _WRONG_RGB))
    borders_px = (_BORDER_PX,) * 4
    framed = [cv2.copyMakeBorder(p, *borders_px, cv2.BORDER_CONSTANT, value=c) for p, c in panels]
    return np.hstack(framed).astype(np.uint8)
