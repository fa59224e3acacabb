"""Naming a crop, and how strange it is: the second graph, and its cross-validation."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.export.animals.prototypes import Prototypes
from ood_edge.export.training.score_selection import FUSED
from ood_edge.export.training.statistics import Standardiser

SCORE_NAMES = ["prototype", "mahalanobis", FUSED]
OUTPUTS = ["probabilities", "scores"]

_RIDGES = (10.0, 2.0)
_DISTANCE_WEIGHT = 0.5
_PRESENCE_WEIGHT = 2.0
"""A crop that may show only leaves is like no species, and is doubted for its confidence anyway.
Counted in full, such crops would set the threshold, and clear views of a stranger would pass it."""


class Described(NamedTuple):
    """One row for each animal."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    folds: Tensor
    presence: Tensor
    """The finder's confidence."""


class Merit(NamedTuple):
    """On animals that were left out. Its own class is hidden from each, to play an unknown."""

    accuracy: float
    auroc: float

    @property
    def mean(self) -> float:
        return (self.accuracy + self.auroc) / 2


class Species(nn.Module):
    """A crop's features, and then its presence -> `OUTPUTS`, with a row for each set."""

    def __init__(self, folds: int, class_count: int, width: int) -> None:
        super().__init__()
        self.prototypes = Prototypes(folds, class_count, width)
        self.sharpness = nn.Buffer(torch.ones(()))
        self.standard, self.fused_standard = Standardiser(2), Standardiser(1)

    def forward(self, find: Tensor) -> tuple[Tensor, Tensor]:
        cosines, distances = (part[0] for part in self.prototypes(find[None, :-1]))
        members = self.standard(_raw_scores(cosines, distances))
        scores = torch.cat([members, self.fused_standard(_fused(members, find[-1:]))], dim=1)
        return (self.sharpness * cosines).softmax(dim=1), scores

    def fit(self, animals: Described, ridge: float) -> tuple[float, Merit]:
        """Returns its loss and its merit, on animals that were left out."""
        self.prototypes.fit(animals.features, animals.labels, animals.weights, animals.folds, ridge)
        cosines, distances = self.prototypes.left_out(animals.features, animals.folds)
        own = one_hot(animals.labels, cosines.shape[1]).bool()
        known = cosines[own] >= -1  # The others' classes lie wholly in their folds.
        if not known.any():
            known = ~known
        cosines, own, labels = cosines[known], own[known], animals.labels[known]
        weights = animals.weights[known] / animals.weights[known].sum()
        raw = _raw_scores(cosines, distances[known])
        self.standard.fit(raw)
        self.fused_standard.fit(_fused(self.standard(raw), animals.presence[known]))

        def loss(sharpness: float) -> float:
            each = cross_entropy(sharpness * cosines, labels, reduction="none")
            # The second term keeps a flawless set from asking for certainty.
            return float(each @ weights) + sharpness / (10 * len(labels))

        self.sharpness.fill_(min(np.geomspace(1, 40, 33).tolist(), key=loss))
        accuracy = float((cosines.argmax(dim=1) == labels).float() @ weights)
        as_unknown = -cosines.masked_fill(own, -1).amax(dim=1)
        return loss(float(self.sharpness)), Merit(
            accuracy, auroc(raw[:, 0].numpy(), as_unknown.numpy())
        )


@torch.no_grad()
def fit_species(animals: Described, folds: int, class_count: int) -> tuple[Species, Merit]:
    """With the ridge that suits the data: the more visits, the more they can say of variance."""
    tried = []
    for ridge in _RIDGES:
        species = Species(folds, class_count, animals.features.shape[1])
        tried.append((*species.fit(animals, ridge), species))
    _, merit, species = min(tried, key=lambda outcome: outcome[0])
    return species, merit


def _raw_scores(cosines: Tensor, distances: Tensor) -> Tensor:
    return torch.stack([-cosines.amax(dim=1), distances], dim=1)


def _fused(members: Tensor, presence: Tensor) -> Tensor:
    return members[:, :1] + _DISTANCE_WEIGHT * members[:, 1:] + _PRESENCE_WEIGHT * presence[:, None]
