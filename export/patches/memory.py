"""A memory of known patches, and how badly it explains a new one."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ood_edge.export.patches.coreset import squared_distances

_NEIGHBOURS = 32
_RIDGE = 0.1
_SOLVER_STEPS = 6
_SET_SIZE = 8
_LOOKS_AT_ONCE = 64
"""Each takes a row as long as the memory, on every thread."""
_OUT_OF_REACH = 1e4
_TINY = 1e-12


class MemorySize(NamedTuple):
    width: int
    outline_rows: int
    detail_rows: int
    close_looks: int
    """The patches of a frame that are compared with the detail too."""


class PatchMemory(nn.Module):
    """Patches [count, width] -> each one's squared distance from the known patches.

    Every patch is compared with the outline, a few rows that cover all that is common. Only those
    that are far from it are compared with the detail, which is large. So the memory can be many
    times larger than PatchCore's (Roth et al., 2022) would be for the same time.

    Each row has an owner, the number of the group of images that it came from. With a group left
    out, its own images score as new ones would.
    """

    def __init__(self, size: MemorySize) -> None:
        super().__init__()
        self.size = size
        rows = size.outline_rows + size.detail_rows
        # The outline comes first. Half precision halves the file, and nothing is computed in it.
        self.rows = nn.Buffer(torch.zeros(rows, size.width, dtype=torch.float16))
        self.owners = nn.Buffer(torch.zeros(rows))

    def forward(self, patches: Tensor, left_out: Tensor | None, approved: Tensor | None) -> Tensor:
        """`approved` patches [any, width] can only lower a distance, never raise one."""
        rows, outline = self.rows.float(), self.size.outline_rows
        barred = torch.zeros_like(self.owners)
        if left_out is not None:
            barred = torch.where(self.owners == left_out, _OUT_OF_REACH, 0.0)
        likeness = _likeness(patches, rows[:outline], barred[:outline])
        rough = ((patches * patches).sum(dim=1) - 2 * likeness.amax(dim=1)).relu()

        doubts, places = rough.topk(self.size.close_looks)
        doubted = patches.index_select(0, places)
        # The neighbours need only be near, so the first half of the columns will do to find them.
        half = self.size.width // 2
        halves, count = rows[:, :half], min(_NEIGHBOURS, len(rows) // _SET_SIZE)
        batches = doubted[:, :half].split(_LOOKS_AT_ONCE)
        nearest = torch.cat(
            [_best_columns(_likeness(batch, halves, barred), count) for batch in batches]
        )
        neighbours = rows.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        close = unexplained(doubted, neighbours)
        if approved is not None:
            close = torch.minimum(close, squared_distances(doubted, approved))

        # The other patches would have come down by about as much, had they had a close look.
        estimates = rough * (close / doubts.clamp(min=_TINY)).clamp(max=1).mean()
        is_doubted = (places[:, None] == torch.arange(len(patches), device=places.device)).float()
        return estimates + (close - estimates.index_select(0, places)) @ is_doubted


def _likeness(patches: Tensor, rows: Tensor, barred: Tensor) -> Tensor:
    """[patches, rows]: half of each patch's squared length, less half of the squared distance."""
    return torch.addmm(-0.5 * (rows * rows).sum(dim=1) - barred, patches, rows.T)


def _best_columns(values: Tensor, count: int) -> Tensor:
    """`values.topk(count).indices`, in a third of the time.

    The best values all lie in the sets of columns whose own best values are the best.
    """
    size = math.gcd(values.shape[1], _SET_SIZE)
    step = values.shape[1] // size
    sets = values.unflatten(1, (size, step)).amax(dim=1).topk(count).indices
    columns = (sets[:, :, None] + step * torch.arange(size, device=values.device)).flatten(1)
    return columns.gather(1, values.gather(1, columns).topk(count).indices)


def unexplained(patches: Tensor, neighbours: Tensor) -> Tensor:
    """The squared distance from each patch to the best blend of its neighbours, nearest first.

    A good part that has turned or shifted a little lies between known patches, and a flaw lies
    beside them. The blend is a ridge regression, as in locally linear embedding (Roweis and Saul,
    2000), solved by conjugate gradients, since no backend inverts a matrix.

    Args:
        patches: [count, width]
        neighbours: [count, neighbours, width]
    """
    centre = neighbours.mean(dim=1, keepdim=True)
    spokes, target = neighbours - centre, patches[:, None] - centre
    ridge = _RIDGE * _dot(
        patches[:, None] - neighbours[:, :1], patches[:, None] - neighbours[:, :1]
    )
    products = spokes @ spokes.transpose(1, 2)
    direction = rest = target @ spokes.transpose(1, 2)
    weights = None
    for _ in range(_SOLVER_STEPS):
        moved, size = direction @ products + ridge * direction, _dot(rest, rest)
        step = size / _dot(direction, moved).clamp(min=_TINY**2)
        weights = step * direction if weights is None else weights + step * direction
        rest = rest - step * moved
        direction = rest + _dot(rest, rest) / size.clamp(min=_TINY**2) * direction
    assert weights is not None
    miss = target - weights @ spokes
    return _dot(miss, miss).flatten()


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=2, keepdim=True)
