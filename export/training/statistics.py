"""The statistics that every kind of model builds its scores from."""

import numpy as np
import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn
from torch.nn.functional import normalize


def log_sum_exp(values: Tensor) -> Tensor:
    # Spelled out, because not every backend's ReduceLogSumExp guards against overflow.
    top = values.amax(dim=1, keepdim=True)
    return top[:, 0] + (values - top).exp().sum(dim=1).log()


def balanced_subset(labels: np.ndarray, most: int) -> np.ndarray:
    """At most `most` sorted indices, trimming the largest classes first and evenly."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(place_in_class, kind="stable")[:most]])


def class_means(rows: Tensor, labels: Tensor, class_count: int) -> Tensor:
    sums = rows.new_zeros(class_count, rows.shape[1]).index_add(0, labels, rows)
    return sums / labels.bincount(minlength=class_count).clamp(min=1)[:, None]


def nearest_gain(rows: Tensor, centres: Tensor) -> Tensor:
    """min_c |x - c|^2 - |x|^2 for each row x, in one matrix product."""
    return ((centres * centres).sum(dim=1) - 2 * (rows @ centres.T)).amin(dim=1)


class Standardiser(nn.Module):
    def __init__(self, columns: int) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(torch.zeros(columns)), nn.Buffer(torch.ones(columns))

    def fit(self, known: Tensor) -> None:
        """Fit to held-out known rows."""
        self.centre.copy_(known.mean(dim=0))
        self.spread.copy_(known.std(dim=0, correction=0).clamp(min=0.01 * self.centre.abs() + 1e-3))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread


class Mahalanobis(nn.Module):
    """Mahalanobis++ (Müller and Hein, 2025): log min_c (x - m_c)' S^-1 (x - m_c), for unit x.

    S is shared by the classes and shrunk (Ledoit-Wolf), so few images do not make it singular.
    """

    def __init__(self, class_count: int, width: int) -> None:
        super().__init__()
        self.whitening = nn.Buffer(torch.zeros(width, width))
        self.centre = nn.Buffer(torch.zeros(width))
        self.means = nn.Buffer(torch.zeros(class_count, width))

    def fit(self, features: Tensor, labels: Tensor, ridge: float = 0.0) -> None:
        """`ridge` times the mean variance is added in every direction."""
        unit = normalize(features.double())
        means = class_means(unit, labels, len(self.means))
        covariance = ledoit_wolf((unit - means[labels]).numpy(), assume_centered=True)[0]
        variances, axes = torch.linalg.eigh(torch.from_numpy(covariance))
        variances = variances + ridge * variances.mean()
        # The floors matter only when nearly all images are the same.
        whitening = axes * variances.clamp(min=max(1e-4 * float(variances.mean()), 1e-10)).rsqrt()
        self.whitening.copy_(whitening)
        self.centre.copy_(unit.mean(dim=0))
        # A class with no rows takes another's place, where it changes no nearest distance.
        means[labels.bincount(minlength=len(means)) == 0] = means[labels[0]].clone()
        self.means.copy_((means - unit.mean(dim=0)) @ whitening)

    def whiten(self, features: Tensor) -> Tensor:
        return (normalize(features) - self.centre) @ self.whitening

    def to_classes(self, features: Tensor) -> Tensor:
        """[rows, classes]"""
        offsets = self.whiten(features)[:, None] - self.means
        return ((offsets * offsets).sum(dim=2) + 1).log()

    def forward(self, features: Tensor) -> Tensor:
        return self.to_classes(features).amin(dim=1)
