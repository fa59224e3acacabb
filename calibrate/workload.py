"""What a calibration means in practice: how much goes to review, and what to look at."""

import msgspec
import numpy as np

from ood_edge.calibrate.thresholds import groups_needed
from ood_edge.runtime.bundle.calibration import BoxRecord, Calibration, Record, group_weights
from ood_edge.runtime.results.reasons import Evidence, review_reasons
from ood_edge.runtime.results.row import Limits

_IMAGES_NAMED = 5


class Shares(msgspec.Struct, frozen=True):
    unfamiliar: float
    low_confidence_only: float
    crowded_or_damaged_only: float
    """Neither unfamiliar nor of low confidence. The three shares add up to `review`."""
    review: float


class StrangeImage(msgspec.Struct, frozen=True):
    name: str
    label: str
    predicted: str | None
    score: float


class Workload(msgspec.Struct, frozen=True):
    """Measured on the calibration images, with one record."""

    images: int
    groups: int
    groups_advised: int
    per_frame: Shares
    """Each group counts once, as in the promise."""
    per_event: Shares
    """The share of groups with at least one such frame."""
    accuracy: float | None
    """Classifiers of several classes only."""
    precision: float | None
    recall: float | None
    objects_unseen: float | None
    """Detectors only. Unseen: frames with objects that are accepted with no box, as a share."""
    missing_classes: list[str]
    """Nothing is promised about these."""
    threshold_images: list[StrangeImage]
    """The strangest images at or above the threshold; the last one is at it."""


def groups_advised(review_rate: float, confidence: float | None) -> int:
    """With fewer groups than this, one or two odd frames set the threshold."""
    return 3 * groups_needed(review_rate, confidence)


def _unseen(boxes: BoxRecord, labels: list[str], review: np.ndarray) -> float:
    has_objects = np.array(labels) != ""
    unseen = has_objects & ~review & ~np.isin(np.arange(len(labels)), boxes.images)
    return int(unseen.sum()) / max(1, int(has_objects.sum()))


def _evidence(record: Record, score: str) -> list[Evidence]:
    scores, crowded, damaged = record.scores[score], set(record.crowded), set(record.damaged)
    confidences = record.confidences or [1.0] * len(scores)
    return [
        Evidence(scores[i], confidences[i], i in crowded, i in damaged) for i in range(len(scores))
    ]


def _shares(unfamiliar: float, unfamiliar_or_unsure: float, review: float) -> Shares:
    return Shares(
        unfamiliar, unfamiliar_or_unsure - unfamiliar, review - unfamiliar_or_unsure, review
    )


def measure_workload(classes: list[str], calibration: Calibration, record: Record) -> Workload:
    policy, images = calibration.policy, calibration.images
    scores = np.array(record.scores[policy.score])
    groups = np.array(images.groups)
    group_count = len(set(images.groups))
    reasons = [
        review_reasons(evidence, Limits(record.threshold, policy.review_below))
        for evidence in _evidence(record, policy.score)
    ]
    unfamiliar = np.array(["unfamiliar" in one for one in reasons])
    unsure = np.array(["low_confidence" in one for one in reasons])
    review = np.array([bool(one) for one in reasons])
    flags = (unfamiliar, unfamiliar | unsure, review)
    predicted = [classes[index] for index in record.predicted] if len(classes) > 1 else []
    strangest = [i for i in np.argsort(-scores, kind="stable") if scores[i] >= record.threshold]
    named = []
    for i in strangest[:-1][: _IMAGES_NAMED - 1] + strangest[-1:]:
        guess = predicted[i] if predicted else None
        named.append(StrangeImage(images.names[i], images.labels[i], guess, float(scores[i])))
    return Workload(
        images=len(scores),
        groups=group_count,
        groups_advised=groups_advised(policy.review_rate, policy.confidence),
        per_frame=_shares(*(float(np.average(f, weights=group_weights(groups))) for f in flags)),
        per_event=_shares(*(len(set(groups[flag])) / group_count for flag in flags)),
        accuracy=float(np.mean(np.array(predicted) == images.labels)) if predicted else None,
        precision=record.boxes.precision if record.boxes else None,
        recall=record.boxes.recall if record.boxes else None,
        objects_unseen=_unseen(record.boxes, images.labels, review) if record.boxes else None,
        missing_classes=sorted(set(classes) - set(images.classes)),
        threshold_images=named,
    )
