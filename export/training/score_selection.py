"""Choosing the deciding score, on validation data in which something stands in for unknowns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.runtime.bundle.manifest import FUSED

_RESAMPLES = 200
_WINS_NEEDED = 0.95


class Choice(NamedTuple):
    score: str
    aurocs: dict[str, float]


class Contest(NamedTuple):
    """One row for each validation image or box."""

    scores: np.ndarray
    """[rows, candidates]"""
    unknown: np.ndarray
    groups: np.ndarray
    """Numbered from 0."""

    def resampled(self, copies: np.ndarray) -> "Contest":
        """With as many copies of each group as `copies` says."""
        return Contest(*(np.repeat(part, copies[self.groups], axis=0) for part in self))


def classes_and_groups(
    contests: list[Contest], group_count: int
) -> Callable[[np.random.Generator], list[Contest]]:
    """For contests that each hold out some classes, since the real unknown is yet another class."""

    def resample(random: np.random.Generator) -> list[Contest]:
        copies = np.bincount(random.integers(group_count, size=group_count), minlength=group_count)
        drawn = random.integers(len(contests), size=len(contests))
        return [contests[index].resampled(copies) for index in drawn]

    return resample


def choose_score(
    candidates: Sequence[str],
    contests: list[Contest],
    resample: Callable[[np.random.Generator], list[Contest]],
    margin: float = 0.0,
) -> Choice:
    """`fused`, unless another candidate beats its AUROC by `margin` in 95% of resamples.

    Validation sets are small, and the best of several candidates is often just the luckiest.
    """
    random, standard = np.random.default_rng(0), candidates.index(FUSED)
    resampled = np.array([_aurocs(resample(random), len(candidates)) for _ in range(_RESAMPLES)])
    wins = (resampled > resampled[:, [standard]] + margin).mean(axis=0)
    overall = _aurocs(contests, len(candidates)).tolist()
    best = max([standard, *np.flatnonzero(wins >= _WINS_NEEDED)], key=lambda index: overall[index])
    return Choice(candidates[best], dict(zip(candidates, overall, strict=True)))


def _aurocs(contests: list[Contest], candidate_count: int) -> np.ndarray:
    """Each candidate's mean, over the contests that have both sides."""
    found = [
        [auroc(column[~unknown], column[unknown]) for column in scores.T]
        for scores, unknown, _ in contests
        if unknown.any() and not unknown.all()
    ]
    return np.mean(found, axis=0) if found else np.full(candidate_count, 0.5)
