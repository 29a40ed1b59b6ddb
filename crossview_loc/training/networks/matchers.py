"""Library keypoint networks, wrapped to take one RGBA picture and give plain arrays.

A detector gives pixels, scores and descriptors. A matcher takes two such sets, and gives each of
the first its partner's number, or -1.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_loc.geo.camera import Image
from crossview_loc.rerank.matchers import SIDE_PX, Features, Matches

KEYPOINTS = 512
_LIGHTGLUE_THRESHOLD = 0.1


class _Wrapper(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network


class SuperPoint(_Wrapper):
    def forward(self, rgba: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self.network.encoder(_grey(rgba)).last_hidden_state
        head = self.network.keypoint_decoder
        cells = head.conv_score_b(head.conv_score_a(encoded).relu()).softmax(1)[:, :-1]
        heat = functional.pixel_shuffle(cells, 8)
        pixels, scores = _strongest(heat, rgba, head.nms_radius, head.keypoint_threshold)
        return pixels, scores, self.network.descriptor_decoder(encoded, pixels)


class SuperGlue(_Wrapper):
    def forward(self, *features: Tensor) -> Tensor:
        # The library wants as many keypoints in one picture as in the other.
        pixels, scores, descriptors = (
            torch.stack([_padded(features[part]), _padded(features[part + 3])])[None]
            for part in range(3)
        )
        partners = self.network._match_image_pair(
            pixels, descriptors, scores, SIDE_PX, SIDE_PX, mask=(scores > 0).int()
        )[0][0, 0, : features[0].shape[0]]
        return torch.where(partners < features[3].shape[0], partners, -1)


class Aliked(_Wrapper):
    def forward(self, rgba: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, heat = self.network.extract_dense_map(
            rgba[None, ..., :3].permute(0, 3, 1, 2) / 255
        )
        pixels, scores = _strongest(heat, rgba, 3, 0.05)
        (descriptors,), _ = self.network.desc_head(features, [pixels * (2 / (SIDE_PX - 1)) - 1])
        return pixels, scores, descriptors


class LightGlue(_Wrapper):
    """All its layers: stopping early and pruning do not export."""

    def forward(self, *features: Tensor) -> Tensor:
        glue = self.network
        places = [glue.posenc(pixels[None] * (2 / SIDE_PX) - 1) for pixels in features[0::3]]
        first, second = (glue.input_proj(descriptors[None]) for descriptors in features[2::3])
        for layer in glue.transformers:
            first, second = layer(first, second, *places)
        likelihoods = glue.log_assignment[-1](first, second)[0][0, :-1, :-1]
        best, partners = likelihoods.max(1)
        is_mutual = best == likelihoods.amax(0)[partners]
        return torch.where(is_mutual & (best.exp() > _LIGHTGLUE_THRESHOLD), partners, -1)


class LoftrMatcher:
    """LoFTR's control flow depends on its matches, so it does not export, and runs in torch."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    def features(self, rgba: Image) -> Features:
        return [rgba]  # It has no keypoints: it matches two whole pictures.

    @torch.no_grad()
    def match(self, first: Features, second: Features) -> Matches:
        inputs: dict[str, Tensor] = {}
        for number, (picture,) in enumerate((first, second)):
            rgba = torch.from_numpy(picture)
            inputs |= {f"image{number}": _grey(rgba), f"mask{number}": rgba[None, ..., 3] > 0}
        found = self._network(inputs)
        return found["keypoints0"].numpy(), found["keypoints1"].numpy()


def _grey(rgba: Tensor) -> Tensor:
    return (rgba.float() @ torch.tensor([0.299, 0.587, 0.114, 0]) / 255)[None, None]


def _padded(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows.new_zeros(KEYPOINTS, *rows.shape[1:])])[:KEYPOINTS]


def _strongest(heat: Tensor, rgba: Tensor, radius_px: int, floor: float) -> tuple[Tensor, Tensor]:
    """A fixed number of peaks (x, y) and their scores, which are zero once the peaks run out."""
    side = 2 * radius_px + 1
    heat = heat * (rgba[..., 3] > 0)
    nearby = functional.max_pool2d(heat, (side, 1), 1, (radius_px, 0))
    nearby = functional.max_pool2d(nearby, (1, side), 1, (0, radius_px))
    peaks = torch.where((heat == nearby) & (heat > floor), heat, 0)[0, 0, 4:-4, 4:-4]
    scores, at = peaks.flatten().topk(KEYPOINTS)
    return torch.stack([at % len(peaks), at // len(peaks)], 1).float() + 4, scores
