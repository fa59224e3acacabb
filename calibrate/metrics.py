"""How well a score tells known images from unknown ones."""

from typing import Any

import numpy as np


def auroc(known: Any, unknown: Any) -> float:
    """The chance that an unknown image scores above a known one; ties count half."""
    ordered = np.sort(known)
    below = np.searchsorted(ordered, unknown, "left") + np.searchsorted(ordered, unknown, "right")
    return float(below.mean() / 2 / len(ordered))


def auroc_interval(
    known: Any, known_groups: Any, unknown: Any, unknown_groups: Any, rounds: int = 1000
) -> tuple[float, float]:
    """A 95% bootstrap interval that resamples whole groups."""
    order = np.argsort(known)
    ordered = np.asarray(known)[order]
    left, right = (np.searchsorted(ordered, unknown, side) for side in ("left", "right"))
    indices = [
        np.unique(groups, return_inverse=True)[1]
        for groups in (np.asarray(known_groups)[order], unknown_groups)
    ]
    random = np.random.RandomState(0)
    values = []
    for _ in range(rounds):
        counts = (
            np.bincount(random.randint(i.max() + 1, size=i.max() + 1), minlength=i.max() + 1)
            for i in indices
        )
        known_weights, unknown_weights = (c[i] for c, i in zip(counts, indices, strict=True))
        below = np.append(0, np.cumsum(known_weights)) / known_weights.sum()
        values.append(np.average((below[left] + below[right]) / 2, weights=unknown_weights))
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
