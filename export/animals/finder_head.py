"""The built-in finder's head and its training. `benchmarks/train_finder.py` made its weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import generalized_box_iou_loss

from ood_edge.export.training.loop import Schedule, fit, warm_cosine

SHIPPED_HEAD = Path(__file__).with_name("finder-head.safetensors")
HEADS = 3

_BELOW_MEAN = 0.6
"""How far the least of their logits lies below their mean, as a rule."""
_CHANNELS = 48
_DROPPED = 0.3
_REACH = 0.12
"""Of the frame: about how far a new head's boxes reach from their patch."""
_BATCH = 16
_LEAST_HALF_SIDE = 0.035
_WITHIN = 0.3


def patch_centres(grid: tuple[int, int]) -> Tensor:
    """[patches, 2]: x and y, in shares of the frame."""
    rows, columns = ((torch.arange(count) + 0.5) / count for count in grid)
    return torch.cartesian_prod(rows, columns).flip(1)


class FinderHead(nn.Module):
    """Patches [batch, patches, width] -> each one's logit for `animal`, and that animal's box."""

    def __init__(self, width: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.grid = grid
        self.centres = nn.Buffer(patch_centres(grid), persistent=False)
        self.narrow = nn.Linear(width, _CHANNELS)
        self.near = nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1)
        self.far = nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=2, dilation=2)
        self.answer = nn.Conv2d(_CHANNELS, 5, 1)
        self.answer.bias.data[0] = -3  # type: ignore[union-attr]

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        if self.training:
            patches = patches * nn.functional.dropout(torch.ones_like(patches[:, :1]), _DROPPED)
        maps = self.narrow(patches).transpose(1, 2).unflatten(2, self.grid).relu()
        maps = maps + self.near(maps).relu()
        maps = maps + self.far(maps).relu()
        answers = self.answer(maps).flatten(2).transpose(1, 2)
        raw = answers[..., 1:]
        reach = _REACH * (raw.relu() + (1 + (-raw.abs()).exp()).log())  # Softplus, for TensorRT.
        corners = self.centres - reach[..., :2], self.centres + reach[..., 2:]
        return answers[..., 0], torch.cat(corners, dim=2)


class Committee(nn.Module):
    """As `FinderHead`, from several that each learnt without some sites. The least sure decides.

    One head is far too sure of the scenes that it learnt from, and thresholds that were set on
    those would lose many animals elsewhere. Every scene is new to one of these.
    """

    def __init__(self, heads: Sequence[FinderHead]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        self.centres = nn.Buffer(heads[0].centres.clone(), persistent=False)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        logits, boxes = zip(*(head(patches) for head in self.heads), strict=True)
        return torch.stack(logits).amin(dim=0) + _BELOW_MEAN, torch.stack(boxes).mean(dim=0)


def train_head(
    patches: Tensor, boxes: Sequence[Tensor], grid: tuple[int, int], epochs: int, state: Path
) -> FinderHead:
    """`boxes` has [animals, 4] for each frame, and no rows for an empty one."""
    torch.manual_seed(0)
    head = FinderHead(patches.shape[2], grid)
    targets = [_targets(own, head.centres) for own in boxes]
    heats, owners = (torch.stack(column) for column in zip(*targets, strict=True))

    def load(batch: np.ndarray, _: int) -> tuple[Tensor, Tensor, Tensor]:
        return patches[batch].float(), heats[batch], owners[batch]

    def loss(batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        (logits, proposed), heat, true = head(batch[0]), batch[1], batch[2]
        where = binary_cross_entropy_with_logits(logits, heat, 1 + 2 * heat, reduction="sum")
        whether = binary_cross_entropy_with_logits(logits.amax(dim=1), heat.amax(dim=1))
        within, shares = heat > _WITHIN, heat / heat.sum(dim=1, keepdim=True).clamp(min=1)
        extent = generalized_box_iou_loss(proposed[within], true[within]) @ shares[within]
        return where / heat.sum().clamp(min=10) + whether + 2 * extent / len(heat)

    steps = epochs * len(boxes) // _BATCH
    schedule = Schedule(
        0, len(boxes), _BATCH, steps, warm_cosine(steps), 3e-3, None, 0.1, mixed_precision=False
    )
    fit(head, load, loss, schedule, state, "Training the finder")
    return head


def _targets(boxes: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """For each patch, how near it is to the middle of an animal, and that animal's box."""
    if not len(boxes):
        return torch.zeros(len(centres)), torch.zeros(len(centres), 4)
    middles, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    squares = ((centres[:, None] - middles) / halves.clamp(min=_LEAST_HALF_SIDE)).square().sum(2)
    heat = (1.15 * (-0.7 * squares.square()).exp()).clamp(max=1)
    heat[squares.argmin(dim=0), torch.arange(len(boxes))] = 1
    nearest = heat.max(dim=1)
    return nearest.values, boxes[nearest.indices]
