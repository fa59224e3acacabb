"""`evaluate` for a detector: its boxes, its box scores, and the frames that it sends to review."""

import msgspec
import numpy as np

from ood_edge.calibrate.box_metrics import (
    IOU,
    PAPER_CONFIDENCE,
    UNKNOWN,
    Matches,
    Outcome,
    Truth,
    overlaps,
)
from ood_edge.calibrate.dataset import class_counts
from ood_edge.calibrate.metrics import auroc, auroc_interval
from ood_edge.calibrate.trial import Trial
from ood_edge.runtime.outputs import Detected

FALSE_ALARM_RATES = (0.05, 0.1, 0.2)


class BoxScoreReport(msgspec.Struct, frozen=True):
    """Telling misclassified boxes, those on unknown objects included, from correct ones."""

    auroc: float
    auroc_interval: tuple[float, float]
    """95%, resampling groups."""
    caught: list[float]
    """The share of misclassified boxes caught at each of `FALSE_ALARM_RATES`."""
    unknown_auroc: float | None
    """For the boxes on unknown objects alone."""


class FrameReport(msgspec.Struct, frozen=True):
    count: int
    flagged: float
    """The share called unfamiliar."""


class DetectorEvaluation(msgspec.Struct, frozen=True):
    graph: str
    backend: str
    deciding_score: str
    review_rate: float
    min_confidence: float
    map50: float
    ap50: dict[str, float]
    precision: float
    recall: float
    """These four are measured on the frames with no unknown object."""
    frames: dict[str, FrameReport]
    """By what they hold: `known` objects or none, `unknown` ones, or `both`."""
    frame_auroc: float | None
    unknown_objects: int
    unknown_objects_boxed: int
    correct_boxes: int
    misclassified_boxes: int
    boxes_on_unknown: int
    """These three, and `scores`, count boxes of at least `PAPER_CONFIDENCE`."""
    scores: dict[str, BoxScoreReport]
    unknown_classes: list[str]
    """Labelled in the test frames, but not among the model's classes."""


def evaluate_detector(trial: Trial) -> DetectorEvaluation:
    policy, classes, images, kinds = trial.policy, trial.card.classes, trial.images, trial.kinds
    assert policy.min_confidence is not None
    found, emitted = trial.found, trial.emitted
    truths = [Truth.of(image.sample, classes) for image in images]
    statistics, threshold = trial.scores[policy.score], trial.thresholds[policy.score]
    by_kind = {kind: statistics[kinds == kind] for kind in ("known", "unknown", "both")}
    known, unknown = by_kind["known"], by_kind["unknown"]

    clean = np.flatnonzero(kinds == "known")
    on_clean = (
        Matches([found[i] for i in clean], [truths[i] for i in clean]) if len(clean) else None
    )
    precision, recall = on_clean.precision_recall(policy.min_confidence) if on_clean else (0, 0)
    precisions = on_clean.average_precisions() if on_clean else {}
    boxed = np.concatenate([_boxed_unknowns(*pair) for pair in zip(emitted, truths, strict=True)])

    boxes = Matches([one.above(PAPER_CONFIDENCE) for one in found], truths)
    right, novel = boxes.having(Outcome.CORRECT), boxes.having(Outcome.ON_UNKNOWN)
    wrong = novel | boxes.having(Outcome.MISCLASSIFIED)
    groups = np.array([image.group for image in images])[boxes.frames]
    reports = {
        name: BoxScoreReport(
            auroc(values[right], values[wrong]),
            auroc_interval(values[right], groups[right], values[wrong], groups[wrong]),
            [
                float(
                    np.mean(values[wrong] > np.quantile(values[right], 1 - rate, method="higher"))
                )
                for rate in FALSE_ALARM_RATES
            ],
            auroc(values[right], values[novel]) if novel.any() else None,
        )
        for name, values in boxes.scores.items()
        if right.any() and wrong.any()
    }
    return DetectorEvaluation(
        graph=trial.graph,
        backend=trial.backend,
        deciding_score=policy.score,
        review_rate=policy.review_rate,
        min_confidence=policy.min_confidence,
        map50=on_clean.map50() if on_clean else 0,
        ap50={classes[label]: value for label, value in precisions.items()},
        precision=precision,
        recall=recall,
        frames={
            kind: FrameReport(len(values), float(np.mean(values > threshold)))
            for kind, values in by_kind.items()
            if len(values)
        },
        frame_auroc=auroc(known, unknown) if len(known) and len(unknown) else None,
        unknown_classes=[
            c for c in class_counts(i.sample for i in images if i.sample.boxes) if c not in classes
        ],
        unknown_objects=len(boxed),
        unknown_objects_boxed=int(boxed.sum()),
        correct_boxes=int(right.sum()),
        misclassified_boxes=int(wrong.sum()),
        boxes_on_unknown=int(novel.sum()),
        scores=reports,
    )


def _boxed_unknowns(found: Detected, truth: Truth) -> np.ndarray:
    ious = overlaps(found.xyxy, truth.xyxy[truth.labels == UNKNOWN])
    return ious.max(axis=0, initial=0) >= IOU
