"""Where review starts, so that the promises hold. Thresholds are never interpolated."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.bundle.calibration import Calibration, PValues, Record
from ood_edge.runtime.errors import OodEdgeError

_FRAME_SEED = 0


def check_rates(review_rate: float, confidence: float | None) -> None:
    if not 0 < review_rate < 1:
        raise OodEdgeError(
            f"--review-rate is {review_rate:g}. Give a share between 0 and 1, such as 0.05 for 5%."
        )
    if confidence is not None and not 0 < confidence < 1:
        raise OodEdgeError(
            f"--confidence is {confidence:g}. Give a share between 0 and 1, such as 0.95."
        )


def groups_needed(review_rate: float, confidence: float | None = None) -> int:
    if confidence is None:
        return max(1, math.ceil(1 / review_rate - 1 - 1e-9))
    return max(1, math.ceil(math.log1p(-confidence) / math.log1p(-review_rate) - 1e-9))


def lowest_rate(groups: int, confidence: float | None = None) -> float:
    """The lowest review rate that this many groups can promise, rounded up to four places."""
    rate = 1 / (groups + 1) if confidence is None else 1 - (1 - confidence) ** (1 / max(1, groups))
    return math.ceil(rate * 1e4 - 1e-9) / 1e4


def require_groups(groups: int, review_rate: float, confidence: float | None, what: str) -> None:
    needed = groups_needed(review_rate, confidence)
    if groups < needed:
        sure = "" if confidence is None else f" with confidence {confidence:g}"
        rate = lowest_rate(groups, confidence)
        instead = f", or ask for --review-rate {rate:g} or more" if rate < 1 else ""
        raise OodEdgeError(
            f"{what} has too few groups: {groups}, and a review rate of "
            f"{review_rate:g}{sure} needs "
            f"at least {needed}. A group is one burst, event or part. Add images of separate "
            f"events{instead}."
        )


def pac_rank(count: int, review_rate: float, confidence: float) -> int:
    """The largest r with BinomCDF(r - 1; count, review_rate) <= 1 - confidence; 0 if none."""
    k = np.arange(count)
    steps = np.log((count - k) / (k + 1)) + math.log(review_rate) - math.log1p(-review_rate)
    log_pmf = count * math.log1p(-review_rate) + np.concatenate([[0.0], np.cumsum(steps)])
    return int(np.sum(np.cumsum(np.exp(log_pmf))[:count] <= (1 - confidence) * (1 + 1e-9)))


def find_threshold(
    scores: Any, groups: Any, review_rate: float, confidence: float | None = None
) -> float:
    """The calibration score above which (strictly) a frame is `unfamiliar`.

    Without `confidence`, that is exactly where the hierarchical p-value reaches `review_rate`.
    With it, one seeded frame a group bounds the rate with that probability.
    """
    scores, groups = np.asarray(scores, dtype=np.float64), np.asarray(groups)
    require_groups(len(np.unique(groups)), review_rate, confidence, "The calibration set")
    if confidence is None:
        return float(scores[PValues(scores, groups)(scores) > review_rate].max())
    order = np.random.RandomState(_FRAME_SEED).permutation(len(scores))
    _, first = np.unique(groups[order], return_index=True)
    chosen = np.sort(scores[order[first]])
    return float(chosen[-pac_rank(len(chosen), review_rate, confidence)])


def catch_groups_needed(catch: float, confidence: float | None) -> int | None:
    """None for catching everything, which no number of samples can promise."""
    misses = _miss_rate(catch)
    return groups_needed(misses, confidence) if misses else None


def can_promise_catch(groups: Any, catch: float, confidence: float | None) -> bool:
    needed = catch_groups_needed(catch, confidence)
    return needed is not None and len(np.unique(groups)) >= needed


def catch_threshold(
    known: Any, unknown: Any, unknown_groups: Any, catch: float, confidence: float | None = None
) -> float:
    """A threshold that at least `catch` of new unknown frames like these will pass.

    If they are too few to promise that, it is one that all of them pass.
    """
    known, unknown = np.asarray(known, dtype=np.float64), np.asarray(unknown, dtype=np.float64)
    if can_promise_catch(unknown_groups, catch, confidence):
        # A miss is a false alarm with the scores turned upside down.
        weakest = -find_threshold(-unknown, unknown_groups, _miss_rate(catch), confidence)
    else:
        weakest = unknown.min()
    # Going down to the next known score flags no more of the known images. It leaves the weakest
    # sample a margin for rounding, and keeps `unfamiliar` a matter of the p-value alone.
    below = known[known < weakest]
    margin = max(abs(weakest), np.ptp(known), 1e-6) / 100
    return float(below.max() if len(below) else weakest - margin)


def _miss_rate(catch: float) -> float:
    # Rounded, since 1 - 0.9 is a hair under 0.1. No share is so small that it rounds to none.
    return min(round(1 - catch, 10), 1 - 1e-10)


def with_threshold(record: Record, calibration: Calibration, score: str) -> Record:
    """`record`, with the strictest of the thresholds that the policy's promises need of `score`."""
    policy, known = calibration.policy, record.scores[score]
    rates = policy.review_rate, policy.confidence
    needed = {"review_rate": find_threshold(known, calibration.units, *rates)}
    if policy.catch is not None:
        assert calibration.unknown is not None
        samples = record.unknown_scores[score], calibration.unknown.groups
        needed["catch"] = catch_threshold(known, *samples, policy.catch, policy.confidence)
    strictest = min(needed, key=needed.__getitem__)
    return replace(record, threshold=needed[strictest], threshold_for=strictest)
