"""Each class as one point, in a space where what varies within a class counts for little.

With three visits of a species, this named more events than a linear head did.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

_MOST_AXES = 96
_ABSENT = 100.0
"""Added to the distance, and taken from the cosine, of a class that a fold never saw."""


class Prototypes(nn.Module):
    """One set for each fold, and a last one that left nothing out."""

    def __init__(self, folds: int, class_count: int, width: int) -> None:
        super().__init__()
        sets, axes = folds + 1, min(_MOST_AXES, width)
        self.centre = nn.Buffer(torch.zeros(sets, 1, width))
        self.axes = nn.Buffer(torch.zeros(sets, width, axes))
        """Those that vary most within classes, each as long as the root of its shrinkage."""
        self.means = nn.Buffer(torch.zeros(sets, class_count, width))
        self.absent = nn.Buffer(torch.zeros(sets, 1, class_count))

    def fit(
        self, features: Tensor, labels: Tensor, weights: Tensor, folds: Tensor, ridge: float
    ) -> None:
        """`ridge` times the mean variance is added in every direction, before whitening."""
        unit, members = normalize(features), one_hot(labels, self.means.shape[1]).float()
        for fold in range(len(self.means)):
            kept = weights * (folds != fold)
            totals = kept @ members
            means = (members.T * kept) @ unit / totals.clamp(min=1e-12)[:, None]
            offsets = (unit - means[labels]) * (kept / kept.sum().clamp(min=1e-12)).sqrt()[:, None]
            variances, axes = torch.linalg.eigh(offsets.T @ offsets)
            floor, top = ridge * variances.mean() + 1e-12, slice(-self.axes.shape[2], None)
            shrinkage = 1 - (floor / (variances[top].clamp(min=0) + floor)).sqrt()
            self.axes[fold] = axes[:, top] * shrinkage.sqrt()
            # One class has no centre but its own mean, from which it would have no direction.
            self.centre[fold] = means[totals > 0].mean(dim=0) if (totals > 0).sum() > 1 else 0
            self.means[fold] = means
            self.absent[fold] = _ABSENT * (totals == 0)
        self.means.copy_(self._whiten(self.means))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Cosines [rows, sets, classes], and log squared distances to the nearest [rows, sets]."""
        whitened = self._whiten(normalize(features)[None])
        products = whitened @ self.means.transpose(1, 2)
        own = (whitened * whitened).sum(dim=2, keepdim=True)
        theirs = (self.means * self.means).sum(dim=2)[:, None]
        cosines = products / (own * theirs + 1e-12).sqrt() - self.absent
        nearest = (own + theirs - 2 * products + self.absent).amin(dim=2)
        return cosines.transpose(0, 1), nearest.clamp(min=1e-6).log().T

    def left_out(self, features: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
        """As `forward`, but each row has only the answer of the set that never saw it."""
        cosines, distances = [], []
        for rows, own in zip(features.split(256), folds.split(256), strict=True):
            answers, numbers = self(rows), torch.arange(len(own))
            cosines.append(answers[0][numbers, own])
            distances.append(answers[1][numbers, own])
        return torch.cat(cosines), torch.cat(distances)

    def _whiten(self, unit: Tensor) -> Tensor:
        offsets = unit - self.centre
        return offsets - offsets @ self.axes @ self.axes.transpose(1, 2)
