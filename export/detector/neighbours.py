"""Distances to the nearest known row, after scaling to unit length and whitening."""

from typing import Any

import torch
from torch import Tensor, nn

from ood_edge.export.patches.coreset import coreset_indices, squared_distances_of_many
from ood_edge.export.training.statistics import Mahalanobis

NEIGHBOUR_RIDGE = 0.3
_NEIGHBOURS = 10
_ALLOWED_SHARE = 0.75
"""At 0, the most varied class sets the threshold. At 1, a stranger can hide at its edge."""


class Neighbours(nn.Module):
    """Rows -> the distance from each to the nearest known row."""

    def __init__(self, class_count: int, width: int) -> None:
        super().__init__()
        self.space = Mahalanobis(class_count, width)
        self.known: Tensor = nn.Buffer(torch.zeros(1, width))

    def remember(
        self, rows: Tensor, labels: Tensor, most: int, ridge: float = NEIGHBOUR_RIDGE
    ) -> Tensor:
        """Returns the indices of the rows that it kept."""
        self.space.fit(rows, labels, ridge)
        # The farthest rows first: rare known defects must be remembered, or they set the threshold.
        white, random = self.space.whiten(rows), torch.Generator().manual_seed(0)
        kept = coreset_indices(white, most, random, rounds=256, power=30)
        self.known = white[kept]
        return kept

    def forward(self, rows: Tensor) -> Tensor:
        return (squared_distances_of_many(self.space.whiten(rows), self.known) + 1).sqrt()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """The number of known rows depends on the training data."""
        self.known = self.known.new_zeros(len(state[f"{prefix}known"]), self.known.shape[1])
        super()._load_from_state_dict(state, prefix, *more)


class LocalNeighbours(Neighbours):
    """Rows -> the least of their log distances to the known rows, each less that row's allowance.

    A known row whose own neighbours are far away allows more. So a varied class is judged
    loosely and a uniform one strictly, and no one class uses up the review rate.
    """

    def __init__(self, class_count: int, width: int) -> None:
        super().__init__(class_count, width)
        self.allowances: Tensor = nn.Buffer(torch.zeros(1))

    def fit(
        self,
        rows: Tensor,
        labels: Tensor,
        groups: Tensor,
        most: int,
        ridge: float = NEIGHBOUR_RIDGE,
    ) -> "LocalNeighbours":
        groups = groups[self.remember(rows, labels, most, ridge)]
        # A new frame has no near copies among the known ones, so a row's own group does not count.
        apart = self._log_distances(self.known).masked_fill(groups[:, None] == groups, torch.nan)
        nearest = apart.sort(dim=1).values[:, :_NEIGHBOURS]
        self.allowances = _ALLOWED_SHARE * nearest.nanmean(dim=1).nan_to_num(0)
        return self

    def forward(self, rows: Tensor) -> Tensor:
        return (self._log_distances(self.space.whiten(rows)) - self.allowances).amin(dim=1)

    def _log_distances(self, white: Tensor) -> Tensor:
        """[rows, known rows]"""
        lengths = (white * white).sum(dim=1, keepdim=True) + (self.known * self.known).sum(dim=1)
        return ((lengths - 2 * (white @ self.known.T)).relu() + 1).log() / 2

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        """A checkpoint with no allowances was fitted to plain distances."""
        self.allowances = self.allowances.new_zeros(len(state[f"{prefix}known"]))
        state.setdefault(f"{prefix}allowances", self.allowances)
        super()._load_from_state_dict(state, prefix, *more)
