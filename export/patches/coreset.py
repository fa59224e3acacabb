"""A few patches that stand for many, after PatchCore (Roth et al., 2022)."""

import torch
from torch import Tensor

from ood_edge.export.training.statistics import nearest_gain

_ROUNDS = 8
_PRODUCTS_AT_ONCE = 2**20


def squared_distances(rows: Tensor, bank: Tensor) -> Tensor:
    """From each row to its nearest in `bank`."""
    return (nearest_gain(rows, bank) + (rows * rows).sum(dim=1)).relu()


def squared_distances_of_many(rows: Tensor, bank: Tensor) -> Tensor:
    step = max(256, _PRODUCTS_AT_ONCE // len(bank))
    return torch.cat([squared_distances(some, bank) for some in rows.split(step)])


def far_keys(distances: Tensor, power: float, random: torch.Generator) -> Tensor:
    """The largest keys are a draw in which each row is as likely as its distance to the `power`."""
    noise = torch.empty(len(distances)).exponential_(generator=random).to(distances.device)
    return power * distances.clamp(min=1e-20).log() - noise.log()


def coreset_indices(
    rows: Tensor, count: int, random: torch.Generator, rounds: int = _ROUNDS, power: float = 2
) -> Tensor:
    """Of `count` rows, or all if there are fewer, that leave no row far from one of them.

    They are drawn as by k-means++, but many at a time, so that the work is matrix products.
    With more `rounds` and a higher `power`, the choice nears that of the farthest row each time.
    """
    if len(rows) <= count:
        return torch.arange(len(rows), device=rows.device)
    chosen = []
    distances = rows.new_full((len(rows),), 1e20)
    for part in torch.arange(count).tensor_split(min(rounds, count)):
        chosen.append(far_keys(distances, power, random).topk(len(part)).indices)
        distances = torch.minimum(distances, squared_distances_of_many(rows, rows[chosen[-1]]))
    return torch.cat(chosen)
