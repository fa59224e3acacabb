"""Choosing the deciding score on validation images, with known classes standing in as unknowns.

Only plain distances compete. Scores that ask which class an image leans to (of the logits, the
relative distance, and so `fused`) can win this contest and still miss real unknowns: they fail on
look-alikes of known classes, and the held-out classes need not include any.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.metrics import auroc
from ood_edge.export.classifier.network import Features
from ood_edge.export.classifier.scores import FINAL, FUSED, KNN, MIDDLE, ScoreHeads

MAX_ROUNDS = 10

_CANDIDATES = (FINAL, MIDDLE, KNN)
"""The first is the standard."""
_RESAMPLES = 200
_WINS_NEEDED = 0.95


@dataclass(frozen=True)
class Choice:
    score: str
    aurocs: dict[str, float]


@dataclass(frozen=True)
class _Round:
    """Validation images, scored with statistics that were fitted without some classes."""

    scores: np.ndarray
    """[images, candidates]"""
    unknown: np.ndarray


def choose(
    train: Features,
    train_labels: Tensor,
    validation: Features,
    validation_labels: Tensor,
    validation_groups: np.ndarray,
) -> Choice:
    """Mahalanobis++, unless another candidate beats it in 95% of resamples.

    Validation sets are small, and the best of several candidates is often just the luckiest.
    Held-out classes are resampled as well as groups, since the real unknown will be yet another
    class. With one known class, `fused` decides, led by the patches.
    """
    present = validation_labels.unique()
    if len(present) < 2:
        return Choice(FINAL if train_labels.any() else FUSED, {})
    count = min(MAX_ROUNDS, len(present))
    rounds = [
        _play(train, train_labels, validation, validation_labels, present[start::count])
        for start in range(count)
    ]
    by_group = [np.flatnonzero(validation_groups == g) for g in np.unique(validation_groups)]
    random = np.random.default_rng(0)

    def resample() -> np.ndarray:
        groups = random.integers(len(by_group), size=len(by_group))
        return _mean_aurocs(
            [rounds[r] for r in random.integers(count, size=count)],
            np.concatenate([by_group[g] for g in groups]),
        )

    resampled = np.array([resample() for _ in range(_RESAMPLES)])
    winners = np.flatnonzero((resampled > resampled[:, :1]).mean(axis=0) >= _WINS_NEEDED)
    overall = _mean_aurocs(rounds, np.arange(len(validation_labels))).tolist()
    best = max([0, *winners], key=overall.__getitem__)
    return Choice(_CANDIDATES[best], dict(zip(_CANDIDATES, overall, strict=True)))


def _play(
    train: Features,
    train_labels: Tensor,
    validation: Features,
    validation_labels: Tensor,
    held_out: Tensor,
) -> _Round:
    kept = ~torch.isin(train_labels, held_out)
    heads = ScoreHeads.fitted(train.take(kept), train_labels[kept])
    table = heads.table(validation)[:, [heads.names.index(name) for name in _CANDIDATES]]
    return _Round(table.numpy(), torch.isin(validation_labels, held_out).numpy())


def _mean_aurocs(rounds: list[_Round], images: np.ndarray) -> np.ndarray:
    sides = [(r.scores, images[~r.unknown[images]], images[r.unknown[images]]) for r in rounds]
    found = [
        [auroc(column[known], column[unknown]) for column in scores.T]
        for scores, known, unknown in sides
        if len(known) and len(unknown)
    ]
    return np.mean(found or [[0.5] * len(_CANDIDATES)], axis=0)
