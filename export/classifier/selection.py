"""Choosing the deciding score on validation images, with known classes standing in as unknowns.

Only `FUSABLE` scores and their fusions compete. Scores of the logits or of the tuned copy of the
last block can win this contest and still miss most real unknowns: they fail on look-alikes of
known classes, and the held-out classes need not include any.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch

from ood_edge.calibrate.metrics import auroc
from ood_edge.export.classifier.network import Features
from ood_edge.export.classifier.scores import FUSABLE, FUSED, ScoreHeads

MAX_ROUNDS = 10

Candidate = tuple[str, ...]
"""One score's name, or the names of a fusion's members."""

_STANDARD = ("mahalanobis",)
_BOTH_DEPTHS = ("mahalanobis", "mahalanobis_middle")
_CANDIDATES = [members for size in (1, 2, 3) for members in combinations(FUSABLE, size)]
_RESAMPLES = 200
_WINS_NEEDED = 0.95


@dataclass(frozen=True)
class Choice:
    score: str
    members: Candidate
    """Of the fused score, whether or not it decides."""
    aurocs: dict[str, float]


@dataclass(frozen=True)
class _Round:
    """Validation images, scored with statistics that were fitted without some classes."""

    scores: dict[Candidate, np.ndarray]
    unknown: np.ndarray


def choose(
    train: Features,
    train_labels: np.ndarray,
    validation: Features,
    validation_labels: np.ndarray,
    validation_groups: np.ndarray,
) -> Choice:
    """Mahalanobis++, unless another candidate beats it in 95% of resamples.

    Validation sets are small, and the best of many candidates is often just the luckiest. Held-out
    classes are resampled as well as groups, since the real unknown will be yet another class.
    With no class to hold out, both depths are fused: objects show late, and textures early.
    """
    present = np.unique(validation_labels)
    if len(present) < 2:
        return Choice(FUSED, _BOTH_DEPTHS, {})
    count = min(MAX_ROUNDS, len(present))
    rounds = [
        _play(train, train_labels, validation, validation_labels, present[start::count])
        for start in range(count)
    ]
    by_group = [np.flatnonzero(validation_groups == g) for g in np.unique(validation_groups)]
    random = np.random.default_rng(0)
    resampled = [
        _mean_aurocs(
            [rounds[r] for r in random.integers(count, size=count)],
            np.concatenate(
                [by_group[g] for g in random.integers(len(by_group), size=len(by_group))]
            ),
        )
        for _ in range(_RESAMPLES)
    ]
    overall = _mean_aurocs(rounds, np.arange(len(validation_labels)))
    winners = [
        candidate
        for candidate in _CANDIDATES
        if np.mean([r[candidate] > r[_STANDARD] for r in resampled]) >= _WINS_NEEDED
    ]
    best = max([_STANDARD, *winners], key=overall.__getitem__)
    members = (
        best
        if len(best) > 1
        else max((c for c in _CANDIDATES if len(c) > 1), key=overall.__getitem__)
    )
    aurocs = {name: overall[name,] for name in FUSABLE} | {FUSED: overall[members]}
    return Choice(FUSED if len(best) > 1 else best[0], members, aurocs)


def _play(
    train: Features,
    train_labels: np.ndarray,
    validation: Features,
    validation_labels: np.ndarray,
    held_out: np.ndarray,
) -> _Round:
    kept = torch.from_numpy(~np.isin(train_labels, held_out))
    unknown = np.isin(validation_labels, held_out)
    heads = ScoreHeads.fitted(train.take(kept), torch.from_numpy(train_labels)[kept])
    table = heads.table(validation)
    scores = {}
    for candidate in _CANDIDATES:
        heads.fusion.fit(table[torch.from_numpy(~unknown)], candidate)
        scores[candidate] = heads.fusion(table).numpy()
    return _Round(scores, unknown)


def _mean_aurocs(rounds: list[_Round], images: np.ndarray) -> dict[Candidate, float]:
    sides = [(r.scores, images[~r.unknown[images]], images[r.unknown[images]]) for r in rounds]
    usable = [(s, known, unknown) for s, known, unknown in sides if len(known) and len(unknown)]
    return {
        c: float(
            np.mean([auroc(s[c][known], s[c][unknown]) for s, known, unknown in usable] or [0.5])
        )
        for c in _CANDIDATES
    }
