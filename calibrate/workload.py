"""What a calibration means in practice: how much goes to review, and what to look at."""

from collections import Counter
from itertools import compress

import msgspec
import numpy as np

from ood_edge.calibrate.answers import (
    Answers,
    event_answers,
    frame_answers,
    knows_errors,
    labels_said,
)
from ood_edge.calibrate.thresholds import groups_needed
from ood_edge.runtime.bundle.calibration import Calibration, Record, group_weights
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.results.categories import names_nothing

_IMAGES_NAMED = 5


class Shares(msgspec.Struct, frozen=True):
    unfamiliar: float
    low_confidence_only: float
    crowded_or_damaged_only: float
    """Neither unfamiliar nor of low confidence. The three shares add up to `review`."""
    review: float


class Outcome(msgspec.Struct, frozen=True):
    """What becomes of known frames or events. Each group counts once. None means none to count."""

    accepted: float
    reviewed: float
    wrong: float | None
    """Of the accepted labels."""
    lost: float | None
    """Of those with an animal or a defect, the share that is accepted as empty or good."""
    cleared: float | None
    """The same, of those that are empty or good."""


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
    frames: Outcome | None
    """None for a model of good parts, and for a detector that version 0.1.0 calibrated."""
    events: Outcome | None
    """With each group called as one event, if the model's frames can be pooled."""
    can_say_empty: bool
    occupied: int
    """The groups, or sites if those are counted, that show an animal or a defect."""
    accuracy: float | None
    mistakes: dict[str, tuple[int, int]]
    """For each class, its images with a wrong best guess, and all. Both are for classifiers."""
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


def measure_outcome(answers: Answers, limits: Limits) -> Outcome:
    weights, accepted = answers.weights, answers.accepted(limits)

    def share(part: np.ndarray, whole: np.ndarray) -> float | None:
        total = (weights * whole).sum()
        return float((weights * part * (whole > 0)).sum() / total) if total else None

    return Outcome(
        accepted=float(np.average(accepted, weights=weights)),
        reviewed=float(np.average(~accepted, weights=weights)),
        wrong=share(answers.wrong, answers.given * accepted),
        lost=share(accepted & answers.says_empty, ~answers.is_empty),
        cleared=share(accepted & answers.says_empty, answers.is_empty),
    )


def _shares(unfamiliar: float, unfamiliar_or_unsure: float, review: float) -> Shares:
    return Shares(
        unfamiliar, unfamiliar_or_unsure - unfamiliar, review - unfamiliar_or_unsure, review
    )


def _mistakes(labels: list[str], wrong: np.ndarray) -> dict[str, tuple[int, int]]:
    missed = Counter(compress(labels, wrong))
    return {label: (missed[label], images) for label, images in sorted(Counter(labels).items())}


def measure_workload(classes: list[str], calibration: Calibration, record: Record) -> Workload:
    policy, images = calibration.policy, calibration.images
    scores = np.array(record.scores[policy.score])
    groups = np.array(images.groups)
    group_count = len(set(images.groups))
    answers, events = (
        frame_answers(calibration, record, classes),
        event_answers(calibration, record),
    )
    limits, event_limits = calibration.limits(record), record.event_limits
    reasons = answers.reasons(limits)
    unfamiliar = np.array(["unfamiliar" in one for one in reasons])
    unsure = np.array(["low_confidence" in one for one in reasons])
    review = np.array([bool(one) for one in reasons])
    flags = (unfamiliar, unfamiliar | unsure, review)
    predicted = labels_said(record, classes) if len(classes) > 1 or record.boxes else []
    is_detector = record.boxes is not None and not predicted
    is_measured = bool(predicted) or (is_detector and knows_errors(record))
    unseen = (answers.says_empty & ~review)[~answers.is_empty]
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
        frames=measure_outcome(answers, limits) if is_measured else None,
        events=measure_outcome(events, event_limits) if events and event_limits else None,
        can_say_empty=record.boxes is not None
        or any(names_nothing(name, calibration.good_classes) for name in classes),
        occupied=len(set(answers.units[~answers.is_empty])),
        accuracy=1 - float(answers.wrong.mean()) if predicted else None,
        mistakes=_mistakes(images.labels, answers.wrong) if predicted else {},
        precision=record.boxes.precision if record.boxes else None,
        recall=record.boxes.recall if record.boxes else None,
        objects_unseen=int(unseen.sum()) / max(1, len(unseen)) if is_detector else None,
        missing_classes=sorted(set(classes) - set(images.classes)),
        threshold_images=named,
    )
