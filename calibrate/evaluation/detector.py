"""`evaluate` for a detector: its boxes, its box scores, and the frames that it sends to review."""

import msgspec
import numpy as np
from msgspec.structs import asdict

from ood_edge.calibrate.box_metrics import PAPER_CONFIDENCE, UNKNOWN, Matches, Outcome
from ood_edge.calibrate.evaluation.breakdowns import (
    NOTHING,
    Breakdowns,
    ScoreReport,
    accuracy,
    count_pairs,
    ratio,
    score_reports,
    shared_breakdowns,
)
from ood_edge.calibrate.evaluation.metrics import (
    Interval,
    Separation,
    Share,
    auroc,
    separation,
    share,
)
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

FALSE_ALARM_RATES = (0.05, 0.1, 0.2)
DOUBTED_SHARE = 0.1
"""The paper sets this share of the boxes aside, and measures the precision of both parts."""


class BoxScoreReport(Separation, frozen=True, kw_only=True):
    """Telling misclassified boxes, those on unknown objects included, from correct ones."""

    caught: list[float]
    """The share of misclassified boxes caught at each of `FALSE_ALARM_RATES`."""
    unknown_auroc: float | None
    """For the boxes on unknown objects alone."""
    precision_kept: float
    """Correct boxes, among all but the strangest `DOUBTED_SHARE`."""
    precision_doubted: float | None
    """Misclassified boxes, among that share. None if ties leave it empty."""


class FrameReport(msgspec.Struct, frozen=True):
    count: int
    flagged: float
    """The share called unfamiliar."""


class DetectorEvaluation(Breakdowns, frozen=True, kw_only=True):
    min_confidence: float
    map50: float
    map50_95: float
    ap50: dict[str, float]
    precision: float
    precision_interval: Interval | None
    recall: float
    recall_interval: Interval | None
    """These are measured on the frames with no unknown object."""
    frames: dict[str, FrameReport]
    """By what they hold: `known` objects or none, `unknown` ones, or `both`."""
    frame_scores: dict[str, ScoreReport]
    """Each score's statistic for a whole frame: `known` frames against all the others."""
    frame_auroc: float | None
    """The deciding score's, against the frames with unknown objects only."""
    unknown_classes: list[str]
    """Boxed in the labels, but not among the model's classes."""
    unknown_objects: int
    unknown_objects_boxed: int
    unknown_boxed: Share | None
    correct_boxes: int
    misclassified_boxes: int
    boxes_on_unknown: int
    """These three, and `scores`, count boxes of at least `PAPER_CONFIDENCE`."""
    scores: dict[str, BoxScoreReport]


def evaluate_detector(trial: ScoredSet) -> DetectorEvaluation:
    cut_off, classes = trial.policy.min_confidence, trial.card.classes
    assert cut_off is not None
    by_kind = {kind: trial.score[trial.kinds == kind] for kind in ("known", "unknown", "both")}
    known, unknown = by_kind["known"], by_kind["unknown"]

    rows = np.flatnonzero(trial.known)
    found, truths = [trial.found[i] for i in rows], [trial.truths[i] for i in rows]
    clean = Matches(found, truths) if len(rows) else None
    precision = accuracy(trial, trial.known)
    recall = share(trial.right[rows], trial.groups[rows], trial.objects[rows])
    precisions = clean.average_precisions() if clean else {}

    strangers = trial.matches.truth.labels == UNKNOWN
    boxed = trial.matches.answers()[strangers] >= 0

    boxes = Matches(trial.found, trial.truths)
    right, novel, mislabelled = (
        boxes.having(outcome, min_confidence=PAPER_CONFIDENCE)
        for outcome in (Outcome.CORRECT, Outcome.ON_UNKNOWN, Outcome.MISCLASSIFIED)
    )
    wrong = novel | mislabelled
    labelled = {box.label for image in trial.images for box in image.sample.boxes}
    return DetectorEvaluation(
        **shared_breakdowns(trial),
        confusion=_confusion(trial),
        min_confidence=cut_off,
        map50=clean.map50() if clean else 0,
        map50_95=clean.map50_95() if clean else 0,
        ap50={classes[label]: value for label, value in precisions.items()},
        precision=precision.value if precision else 0,
        precision_interval=precision.interval if precision else None,
        recall=recall.value if recall else 0,
        recall_interval=recall.interval if recall else None,
        frames={
            kind: FrameReport(len(values), float(np.mean(values > trial.threshold)))
            for kind, values in by_kind.items()
            if len(values)
        },
        frame_scores=score_reports(trial),
        frame_auroc=auroc(known, unknown) if len(known) and len(unknown) else None,
        unknown_classes=sorted(labelled - set(classes)),
        unknown_objects=len(boxed),
        unknown_objects_boxed=int(boxed.sum()),
        unknown_boxed=share(boxed, trial.groups[trial.matches.truth_frames[strangers]]),
        correct_boxes=int(right.sum()),
        misclassified_boxes=int(wrong.sum()),
        boxes_on_unknown=int(novel.sum()),
        scores={
            name: _box_report(values, trial.groups[boxes.frames], right, wrong, novel)
            for name, values in boxes.scores.items()
            if right.any() and wrong.any()
        },
    )


def _box_report(
    values: np.ndarray, groups: np.ndarray, right: np.ndarray, wrong: np.ndarray, novel: np.ndarray
) -> BoxScoreReport:
    def strangest(rate: float, among: np.ndarray) -> np.ndarray:
        """Above the lowest threshold that flags at most `rate` of `among`."""
        ordered = np.sort(values[among])
        return values > ordered[-1 - int(rate * len(ordered) + 1e-9)]

    doubted = strangest(DOUBTED_SHARE, right | wrong)
    return BoxScoreReport(
        **asdict(separation(values[right], groups[right], values[wrong], groups[wrong])),
        caught=[float(strangest(rate, right)[wrong].mean()) for rate in FALSE_ALARM_RATES],
        unknown_auroc=auroc(values[right], values[novel]) if novel.any() else None,
        precision_kept=float(right[(right | wrong) & ~doubted].mean()),
        precision_doubted=ratio(wrong & doubted, (right | wrong) & doubted),
    )


def _confusion(trial: ScoredSet) -> dict[str, dict[str, int]]:
    """Each object against its box at the cut-off, and `NOTHING` against each stray box."""
    boxes, names = trial.matches, [*trial.card.classes, NOTHING]
    truths = [box.label for image in trial.images for box in image.sample.boxes]
    guesses = np.append(boxes.labels, -1)[boxes.answers()]
    pairs = [(truths[i], names[guesses[i]]) for i in np.flatnonzero(boxes.truth.counted)]
    annotated = trial.known | np.array([bool(image.sample.boxes) for image in trial.images])
    wrong = boxes.having(Outcome.STRAY, Outcome.MISCLASSIFIED, Outcome.ON_UNKNOWN)
    spare = ~np.isin(np.arange(len(wrong)), boxes.answers())
    strays = boxes.labels[wrong & spare & annotated[boxes.frames]]
    return count_pairs([*pairs, *((NOTHING, names[label]) for label in strays)])
