"""How well a score tells known images from unknown ones, and how sure such figures are.

Intervals come from the Bayesian bootstrap (Rubin, 1981) over groups: each round gives every group
a random weight. No round is left without images, and a group may hold known and unknown ones.
"""

from typing import Any

import msgspec
import numpy as np

Interval = tuple[float, float]
"""95%, from resampling groups."""

MIN_GROUPS = 5
"""With fewer on either side, resampling shows too little of the spread to give an interval."""

_ROUNDS = 1000
# Beyond these, groups are pooled at random and neighbouring scores are tied, for intervals only.
_MAX_BLOCKS = 1000
_MAX_LEVELS_A_SIDE = 500


class Separation(msgspec.Struct, frozen=True, kw_only=True):
    """Shares from 0 to 1, with unknown as the positive class. None where a side has no images."""

    auroc: float | None = None
    auroc_interval: Interval | None = None
    aupr: float | None = None
    """Average precision. Guessing gets the share of the images that are unknown."""
    aupr_interval: Interval | None = None
    fpr95: float | None = None
    """Known images flagged when 95% of the unknown ones are, as in OpenOOD."""
    fpr95_interval: Interval | None = None
    fpr95_known_positive: float | None = None
    """The other meaning: unknown images accepted when 95% of the known ones are, as in NINCO."""
    fpr95_known_positive_interval: Interval | None = None


class Share(msgspec.Struct, frozen=True):
    value: float
    interval: Interval

    @property
    def rest(self) -> "Share":
        """The share of the others."""
        return Share(1 - self.value, (1 - self.interval[1], 1 - self.interval[0]))


class Count(Share, frozen=True):
    """`count` out of `among`."""

    count: int
    among: int


def auroc(known: Any, unknown: Any) -> float:
    """The chance that an unknown image scores above a known one; ties count half."""
    ordered = np.sort(known)
    below = np.searchsorted(ordered, unknown, "left") + np.searchsorted(ordered, unknown, "right")
    return float(below.mean() / 2 / len(ordered))


def roc_curve(known: Any, unknown: Any) -> tuple[np.ndarray, np.ndarray]:
    """The shares of known and of unknown images flagged, as the threshold falls: 0 to 1."""
    levels = np.unique(np.concatenate([known, unknown]))
    x, y = (np.append(0, _counts(side, levels).cumsum() / len(side)) for side in (known, unknown))
    return x, y


def separation(known: Any, known_groups: Any, unknown: Any, unknown_groups: Any) -> Separation:
    """Equal group names mean one group, on either side."""
    if not len(known) or not len(unknown):
        return Separation()
    sides = known, unknown
    levels = np.unique(np.concatenate(sides))
    exact = _figures(*(_counts(side, levels) for side in sides))
    figures: dict[str, Any] = {name: float(value) for name, value in exact.items()}
    if min(len(np.unique(groups)) for groups in (known_groups, unknown_groups)) < MIN_GROUPS:
        return Separation(**figures)

    random = np.random.RandomState(0)
    blocks = _blocks(known_groups, unknown_groups, random)
    rows = 1 + max(side.max() for side in blocks)
    levels = np.union1d(*(_landmarks(side) for side in sides))
    tables = [_counts(side, levels, b, rows) for side, b in zip(sides, blocks, strict=True)]
    weights = random.standard_exponential((_ROUNDS, rows))
    drawn = _figures(*(weights @ table for table in tables))
    coarse = _figures(*(table.sum(axis=0) for table in tables))
    for name, value in exact.items():
        ends = np.quantile(drawn[name], [0.025, 0.975]) + value - coarse[name]
        figures[f"{name}_interval"] = _around(value, *ends)
    return Separation(**figures)


def share(hits: Any, groups: Any, tries: Any = None, *, by_group: bool = False) -> Share | None:
    """The share of `tries` (one an entry, unless given) that are `hits`. None if there are none.

    Each end of the interval is drawn with one more group, all misses or all hits. So 0 of 10 is
    not certainly 0%, and groups of one give Clopper and Pearson's interval.

    Args:
        by_group: count each group once, whatever its size, as the promise does.
    """
    index = np.unique(groups, return_inverse=True)[1]
    won, sizes = (np.bincount(index, column).astype(np.float64) for column in (hits, tries))
    won, sizes = won[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return None
    if by_group:
        won, sizes = won / sizes, np.ones(len(sizes))
    # Groups that are alike share one draw, since a sum of exponentials is a gamma.
    sorts, counts = np.unique(won + 1j * sizes, return_counts=True)
    random = np.random.RandomState(0)
    weights = random.standard_gamma(counts, (2 * _ROUNDS, len(counts)))
    extra = random.standard_exponential(len(weights)) * sizes.mean()
    top, bottom = weights @ sorts.real, weights @ sorts.imag + extra
    value = float(won.sum() / sizes.sum())
    low, high = np.quantile(top / bottom, 0.025), np.quantile((top + extra) / bottom, 0.975)
    return Share(value, _around(value, low, high))


def count(hits: np.ndarray, among: np.ndarray, groups: np.ndarray) -> Count | None:
    """The `share` of the entries in `among` that are `hits`. Both are boolean."""
    part = share(hits[among], groups[among])
    if part is None:
        return None
    return Count(part.value, part.interval, int(hits[among].sum()), int(among.sum()))


def _around(value: Any, low: Any, high: Any) -> Interval:
    return float(np.clip(low, 0, value)), float(np.clip(high, value, 1))


def _counts(
    scores: Any, levels: np.ndarray, blocks: Any = 0, rows: int | None = None
) -> np.ndarray:
    """Scores at each level or below the next, strangest first: [levels], or [rows, levels]."""
    cells = (blocks + 1) * len(levels) - np.searchsorted(levels, scores, "right")
    counts = np.bincount(cells, minlength=(rows or 1) * len(levels)).astype(np.float64)
    return counts.reshape(rows, -1) if rows else counts


def _landmarks(scores: Any) -> np.ndarray:
    values = np.unique(scores)
    if len(values) <= _MAX_LEVELS_A_SIDE:
        return values
    return np.quantile(scores, np.linspace(0, 1, _MAX_LEVELS_A_SIDE), method="lower")


def _blocks(known: Any, unknown: Any, random: np.random.RandomState) -> list[np.ndarray]:
    """Deal the groups out like cards, one side after the other, so a rare side stays apart."""
    index = np.unique(np.concatenate([known, unknown]), return_inverse=True)[1]
    sides = np.split(index, [len(known)])
    in_known, in_unknown = (np.bincount(side, minlength=index.max() + 1) > 0 for side in sides)
    order = np.lexsort((random.permutation(len(in_known)), in_unknown, ~in_known))
    return [np.argsort(order)[side] % _MAX_BLOCKS for side in sides]


def _figures(known: np.ndarray, unknown: np.ndarray) -> dict[str, np.ndarray]:
    """From `_counts`, along their last axis."""
    false, true = known.cumsum(axis=-1), unknown.cumsum(axis=-1)
    fpr, tpr = false / false[..., -1:], true / true[..., -1:]
    known, unknown = known / false[..., -1:], unknown / true[..., -1:]
    figures = {
        "auroc": (known * (tpr - unknown / 2)).sum(axis=-1),
        "aupr": (unknown * true / (true + false).clip(1e-300)).sum(axis=-1),
        "fpr95": np.where(tpr >= 0.95 - 1e-12, fpr, 1).min(axis=-1),
        "fpr95_known_positive": 1 - np.where(fpr <= 0.05 + 1e-12, tpr, 0).max(axis=-1),
    }
    return {name: values.round(12) for name, values in figures.items()}
