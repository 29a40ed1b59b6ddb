"""Dense descriptors: one short vector for each cell of 8 x 8 pixels, of a map or a ground view."""

import cv2
import numpy as np
from numpy.typing import NDArray

from crossview_loc.geo.camera import Image
from crossview_loc.runtime.network import Network

CELL_PX = 8
CHANNELS = 64
LOCAL_MEAN_CELLS = 11
# Whitened cells are about 6 long. Flat ground gives far shorter ones, which must stay short.
LENGTH_FLOOR = 1.0

type Cells = NDArray[np.float32]


def describe(network: Network, image: Image, seen: NDArray[np.bool_]) -> Cells:
    """Cells (rows, columns, 64) of about unit length, and zero where the ground is not seen."""
    weight = seen[::CELL_PX, ::CELL_PX].astype(np.float32)
    cells = network(image[None])[0] * weight[..., None]
    # What neighbours share is the kind of ground and the light, not the place.
    local_sum, local_weight = (
        cv2.blur(layer, (LOCAL_MEAN_CELLS,) * 2, borderType=cv2.BORDER_CONSTANT)
        for layer in (cells, weight)
    )
    cells -= local_sum * (weight / np.maximum(local_weight, 1e-3))[..., None]
    cells /= np.sqrt(np.vecdot(cells, cells) + LENGTH_FLOOR**2)[..., None]
    return cells


def whitening(samples: Cells) -> NDArray[np.float32]:
    """The projection of raw cells (n, channels) on their main axes, at unit variance."""
    variances, axes = np.linalg.eigh(np.cov(samples, rowvar=False))
    variances, axes = variances[::-1][:CHANNELS], axes[:, ::-1][:, :CHANNELS]
    # The floor keeps a bare or tiny map from amplifying noise.
    return np.asarray(axes / np.sqrt(variances + 1e-4), np.float32)
