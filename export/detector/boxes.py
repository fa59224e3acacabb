"""Choosing and pooling boxes in fixed shapes, with operators that every backend has."""

from typing import NamedTuple

import torch
from torch import Tensor

SAMPLES = 14
"""Along each side of a box: RoIAlign's 7 bins, with 2 samples in each."""

_SUPPRESSION_ROUNDS = 12
_THINNEST_PX = 0.1


class Selected(NamedTuple):
    """Most confident first. Rows that hold no box have zero probabilities."""

    xyxy: Tensor
    probabilities: Tensor
    next_confidence: Tensor
    """Of the best box that there was no room for."""


def top_class(probabilities: Tensor) -> Tensor:
    """One-hot rows, with no integer in impression."""
    return 1 - (probabilities < probabilities.amax(dim=1, keepdim=True)).float()


def select(
    xyxy: Tensor, probabilities: Tensor, considered: int, count: int, iou: float
) -> Selected:
    """Non-maximum suppression within each class, over the `considered` most confident boxes.

    A box is kept unless a kept, more confident one overlaps it. Each round settles one more link
    of any chain of overlaps, and an even number of rounds can only err towards keeping a box.
    """
    solid = ((xyxy[:, 2:] - xyxy[:, :2]).amin(dim=1) > _THINNEST_PX).float()
    considered = min(considered, len(xyxy))
    confidences, order = (probabilities.amax(dim=1) * solid).topk(considered)
    left_out = confidences[-1] * float(considered < len(xyxy))
    xyxy, probabilities = xyxy.index_select(0, order), probabilities.index_select(0, order)
    left, top, right, bottom = (xyxy[:, side : side + 1] for side in range(4))
    widths = (torch.minimum(right, right.T) - torch.maximum(left, left.T)).relu()
    shared = widths * (torch.minimum(bottom, bottom.T) - torch.maximum(top, top.T)).relu()
    limit = (right - left) * (bottom - top) * (iou / (1 + iou))
    rank, classes = torch.arange(considered, device=xyxy.device).float(), top_class(probabilities)
    beats = (shared > limit + limit.T).float() * (rank[:, None] < rank).float()
    beats = beats * (classes @ classes.T)
    kept = torch.ones(1, considered, device=xyxy.device)
    for _ in range(_SUPPRESSION_ROUNDS):
        kept = (kept @ beats < 0.5).float()
    confidences, order = (confidences * kept[0]).topk(min(count + 1, considered))
    order, present = order[:count], (confidences[:count, None] > 0).float()
    return Selected(
        xyxy.index_select(0, order),
        probabilities.index_select(0, order) * present,
        torch.maximum(left_out, confidences[-1] * float(count < considered)),
    )


def _weights(start: Tensor, end: Tensor, cells: int, bins: int) -> Tensor:
    """[boxes, bins, cells]: each cell's share in the bilinear samples of each bin."""
    steps = (torch.arange(SAMPLES, device=start.device).float() + 0.5) / SAMPLES
    positions = ((start + (end - start) * steps) * cells - 0.5).clamp(0, cells - 1)
    centres = torch.arange(cells, device=start.device).float()
    tents = (1 - (positions[:, :, None] - centres).abs()).relu()
    return tents.unflatten(1, (bins, SAMPLES // bins)).mean(dim=2)


def pool(features: Tensor, xyxy: Tensor) -> Tensor:
    """RoIAlign and then the mean, as one product: [channels, rows, columns] -> [boxes, channels].

    Boxes are in shares of the frame.
    """
    rows = _weights(xyxy[:, 1:2], xyxy[:, 3:4], features.shape[1], 1)
    columns = _weights(xyxy[:, 0:1], xyxy[:, 2:3], features.shape[2], 1)
    return (rows.transpose(1, 2) * columns).flatten(1) @ features.flatten(1).T


def crop(features: Tensor, xyxy: Tensor, bins: int) -> Tensor:
    """RoIAlign, as two products: [channels, rows, columns] -> [boxes, bins, bins, channels]."""
    channels, height, width = features.shape
    rows = _weights(xyxy[:, 1:2], xyxy[:, 3:4], height, bins)
    columns = _weights(xyxy[:, 0:1], xyxy[:, 2:3], width, bins)
    bands = rows.flatten(0, 1) @ features.permute(1, 2, 0).flatten(1)
    return columns[:, None] @ bands.reshape(len(xyxy), bins, width, channels)
