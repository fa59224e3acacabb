"""Choosing the deciding score on validation images, with known classes standing in as unknowns.

Scores that only ask which class an image leans to (of the logits, and `ambiguity`) do not compete.
They can win here and still miss real unknowns: they fail on look-alikes of known classes, and the
held-out classes need not include any.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.export.classifier.network import Features
from ood_edge.export.classifier.scores import FINAL, FUSED, KNN, MIDDLE, ScoreHeads

MAX_ROUNDS = 10

_CANDIDATES = (FUSED, FINAL, MIDDLE, KNN)
"""The first is the standard."""
_RESAMPLES = 200
_WINS_NEEDED = 0.95
_MARGIN = 0.01
"""Held-out classes cannot show what a single score misses of wholly new kinds of picture."""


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
    train_groups: np.ndarray,
    validation: Features,
    validation_labels: Tensor,
    validation_groups: np.ndarray,
) -> Choice:
    """`fused`, unless another candidate beats it by a margin in 95% of resamples.

    Validation sets are small, and the best of several candidates is often just the luckiest.
    Held-out classes are resampled as well as groups, since the real unknown will be yet another
    class.
    """
    present = validation_labels.unique()
    if len(present) < 2:
        return Choice(FUSED, {})
    count = min(MAX_ROUNDS, len(present))
    rounds = [
        _play(train, train_labels, train_groups, validation, validation_labels, present[i::count])
        for i in range(count)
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
    winners = np.flatnonzero((resampled > resampled[:, :1] + _MARGIN).mean(axis=0) >= _WINS_NEEDED)
    overall = _mean_aurocs(rounds, np.arange(len(validation_labels))).tolist()
    best = max([0, *winners], key=overall.__getitem__)
    return Choice(_CANDIDATES[best], dict(zip(_CANDIDATES, overall, strict=True)))


def _play(
    train: Features,
    train_labels: Tensor,
    train_groups: np.ndarray,
    validation: Features,
    validation_labels: Tensor,
    held_out: Tensor,
) -> _Round:
    kept, unknown = ~torch.isin(train_labels, held_out), torch.isin(validation_labels, held_out)
    heads = ScoreHeads.fitted(train.take(kept), train_labels[kept], train_groups[kept.numpy()])
    table = heads.table(validation, ~unknown)[:, [heads.names.index(n) for n in _CANDIDATES]]
    return _Round(table.numpy(), unknown.numpy())


def _mean_aurocs(rounds: list[_Round], images: np.ndarray) -> np.ndarray:
    sides = [(r.scores, images[~r.unknown[images]], images[r.unknown[images]]) for r in rounds]
    found = [
        [auroc(column[known], column[unknown]) for column in scores.T]
        for scores, known, unknown in sides
        if len(known) and len(unknown)
    ]
    return np.mean(found or [[0.5] * len(_CANDIDATES)], axis=0)
