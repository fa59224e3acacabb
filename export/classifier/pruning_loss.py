"""What one set of features loses against another, cross-validated over groups.

The intervals are paired, and each group counts as one observation (Obuchowski, 1997).
"""

import math

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifier
from torch import Tensor
from torch.nn.functional import normalize

from ood_edge.export.classifier.scores import ScoreHeads
from ood_edge.export.classifier.vit import Features
from ood_edge.runtime.bundle.manifest import Loss

FOLDS = 5
ROUNDS = 5
"""Each holds out another share of the classes, as unknowns."""

_Z = 1.96


def compare(
    before: Features, after: Features, labels: np.ndarray, groups: np.ndarray, score: str
) -> tuple[Loss, Loss]:
    """The AUROC and the accuracy that are lost. `groups` number from 0, in a random order."""
    folds, count = groups % FOLDS, int(groups.max()) + 1
    first, first_pull = _auroc(before, labels, groups, score)
    second, second_pull = _auroc(after, labels, groups, score)
    lost = _hits(before.final, labels, folds) - _hits(after.final, labels, folds)
    by_group = np.bincount(groups, (lost - lost.mean()) / len(lost))
    # One more group, all lost, is imagined: seeing no change in a few groups proves nothing.
    return (
        _loss(first - second, np.bincount(groups, first_pull - second_pull)),
        _loss(float(lost.mean()), np.append(by_group, 1 / count)),
    )


def groups_needed(accuracy_limit: float) -> int:
    """With fewer, not even identical answers would be inside the limit."""
    return math.ceil(_Z / accuracy_limit)


def _loss(value: float, pulls: np.ndarray) -> Loss:
    margin = _Z * float(np.linalg.norm(pulls))
    return Loss(value, value - margin, value + margin)


def _hits(features: Tensor, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """By a linear head, which stands in for the tuned one in each fold."""
    rows, hits = normalize(features).numpy(), np.zeros(len(labels))
    for fold in range(FOLDS):
        held = folds == fold
        head = RidgeClassifier(alpha=0.1).fit(rows[~held], labels[~held])
        hits[held] = head.predict(rows[held]) == labels[held]
    return hits


def _auroc(
    features: Features, labels: np.ndarray, groups: np.ndarray, score: str
) -> tuple[float, np.ndarray]:
    """The score's mean AUROC over the rounds, and how far each image pulls it."""
    classes = np.unique(labels)
    rounds = min(ROUNDS, len(classes))
    total, pulls = 0.0, np.zeros(len(labels))
    for start in range(rounds):
        unknown = np.isin(labels, classes[start::rounds])
        scores = _out_of_fold_scores(features, labels, groups, unknown, score)
        for side, sign in ((unknown, 1), (~unknown, -1)):
            rivals = np.sort(sign * scores[~side])
            own = sign * scores[side]
            beaten = (rivals.searchsorted(own, "left") + rivals.searchsorted(own, "right")) / 2
            wins = beaten / len(rivals)
            pulls[side] += (wins - np.mean(wins)) / side.sum()
        total += float(np.mean(wins))
    return total / rounds, pulls / rounds


@torch.no_grad()
def _out_of_fold_scores(
    features: Features, labels: np.ndarray, groups: np.ndarray, unknown: np.ndarray, score: str
) -> np.ndarray:
    scores = np.zeros(len(labels))
    for fold in range(FOLDS):
        held = groups % FOLDS == fold
        fitted = ~held & ~unknown
        targets = torch.from_numpy(labels[fitted])
        heads = ScoreHeads.fitted(features.take(fitted), targets, groups[fitted])
        table = heads.table(features.take(held), ~unknown[held])
        scores[held] = table[:, heads.names.index(score)].numpy()
    return scores
