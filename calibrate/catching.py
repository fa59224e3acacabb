"""What a threshold does to the stored `--unknown` samples, and what it costs in known frames."""

import msgspec
import numpy as np

from ood_edge.calibrate.thresholds import catch_groups_needed, catch_threshold
from ood_edge.runtime.bundle.calibration import Calibration, PValues, Record, group_weights
from ood_edge.runtime.bundle.rates import lower_bound, upper_bound

RUINOUS_COST = 0.2
_SAMPLES_NAMED = 5


class Cost(msgspec.Struct, frozen=True):
    """The share of known frames that a threshold calls unfamiliar."""

    expected: float
    interval: tuple[float, float]
    """95%."""


class KindCaught(msgspec.Struct, frozen=True):
    images: int
    caught: int


class HardSample(msgspec.Struct, frozen=True):
    name: str
    score: float
    p_value: float
    """The share of known frames that would be at least this strange."""
    is_caught: bool


class Catching(msgspec.Struct, frozen=True):
    """Measured with one record. Caught means past the threshold: other doubts do not count."""

    graph: str
    images: int
    groups: int
    caught: int
    groups_needed: int | None
    """To promise `--catch`. None if that is off, or is 1."""
    caught_at_least: float
    """With 95% confidence, of new samples like these. Each group counts once."""
    by_kind: dict[str, KindCaught]
    """The least caught first."""
    cost: Cost
    cost_of_all: Cost
    """That of the threshold that `--catch 1` would set."""
    hard_count: int
    hard_samples: list[HardSample]
    """The most ordinary of those that the review rate alone would let through."""


def measure_cost(scores: list[float], groups: list[int], threshold: float) -> Cost:
    count, hits = len(set(groups)), _groups_past(scores, groups, threshold)
    interval = lower_bound(hits, count, 0.975), upper_bound(hits, count, 0.975)
    return Cost(PValues(scores, groups).rate_past(threshold), interval)


def least_caught(scores: list[float], groups: list[int], threshold: float) -> float:
    return lower_bound(_groups_past(scores, groups, threshold), len(set(groups)), 0.95)


def _groups_past(scores: list[float], groups: list[int], threshold: float) -> float:
    # Rounded, so that a sum of thirds is a whole group.
    return round(float(group_weights(groups)[np.array(scores) > threshold].sum()), 9)


def measure_catching(calibration: Calibration, record: Record) -> Catching | None:
    """None if `record` has no scores of unknown samples."""
    policy, samples = calibration.policy, calibration.unknown
    if samples is None or not record.unknown_scores:
        return None
    known, known_groups = record.scores[policy.score], calibration.units
    scores = record.unknown_scores[policy.score]
    caught = np.array(scores) > record.threshold
    p_values = PValues(known, known_groups)(scores)
    hard = [
        HardSample(samples.names[i], scores[i], float(p_values[i]), bool(caught[i]))
        for i in np.argsort(scores, kind="stable")
        if p_values[i] > policy.review_rate or not caught[i]
    ]
    for_all = min(record.threshold, catch_threshold(known, scores, samples.groups, 1))
    return Catching(
        graph=record.graph,
        images=len(scores),
        groups=len(set(samples.groups)),
        caught=int(caught.sum()),
        groups_needed=catch_groups_needed(policy.catch or 1, policy.confidence),
        caught_at_least=least_caught(scores, samples.groups, record.threshold),
        by_kind=_by_kind(samples.labels, caught),
        cost=measure_cost(known, known_groups, record.threshold),
        cost_of_all=measure_cost(known, known_groups, for_all),
        hard_count=len(hard),
        hard_samples=hard[:_SAMPLES_NAMED],
    )


def _by_kind(labels: list[str], caught: np.ndarray) -> dict[str, KindCaught]:
    names, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    hits = np.bincount(index, caught)
    order = np.argsort(hits / counts, kind="stable")
    return {str(names[i]): KindCaught(int(counts[i]), int(hits[i])) for i in order}
