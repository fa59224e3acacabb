"""The figures of a model that gives boxes."""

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
from ood_edge.calibrate.evaluation.scored_boxes import ScoredBoxes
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
    lowest_confidence: float
    """mAP counts the boxes down to this. For a pair, it is the cut-off."""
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
    compared_confidence: float
    """The three counts above, and `scores`, are of the boxes that reach this."""
    scores: dict[str, BoxScoreReport]


def measure_boxes(scored: ScoredSet, boxes: ScoredBoxes) -> DetectorEvaluation:
    by_content = {content: scored.contents == content for content in ("known", "unknown", "both")}
    known, unknown = scored.score[by_content["known"]], scored.score[by_content["unknown"]]

    rows = np.flatnonzero(scored.known)
    found, truths = [boxes.ranked[i] for i in rows], [boxes.truths[i] for i in rows]
    clean = Matches(found, truths) if len(rows) else None
    precision = accuracy(scored, scored.known)
    recall = share(scored.labels_right[rows], scored.groups[rows], scored.labels_wanted[rows])
    precisions = clean.average_precisions() if clean else {}

    strangers = boxes.matches.truth.labels == UNKNOWN
    boxed = boxes.matches.answers()[strangers] >= 0

    ranked = Matches(boxes.ranked, boxes.truths)
    compared_confidence = max(PAPER_CONFIDENCE, boxes.lowest_confidence)
    right, novel, mislabelled = (
        ranked.having(outcome, min_confidence=compared_confidence)
        for outcome in (Outcome.CORRECT, Outcome.ON_UNKNOWN, Outcome.MISCLASSIFIED)
    )
    wrong = novel | mislabelled
    labelled = {box.label for image in scored.images for box in image.sample.boxes}
    return DetectorEvaluation(
        **shared_breakdowns(scored),
        confusion=_confusion(scored, boxes.matches),
        min_confidence=boxes.cut_off,
        lowest_confidence=boxes.lowest_confidence,
        map50=clean.map50() if clean else 0,
        map50_95=clean.map50_95() if clean else 0,
        ap50={scored.classes[label]: value for label, value in precisions.items()},
        precision=precision.value if precision else 0,
        precision_interval=precision.interval if precision else None,
        recall=recall.value if recall else 0,
        recall_interval=recall.interval if recall else None,
        frames={
            content: FrameReport(int(among.sum()), float(scored.unfamiliar[among].mean()))
            for content, among in by_content.items()
            if among.any()
        },
        frame_scores=score_reports(scored),
        frame_auroc=auroc(known, unknown) if len(known) and len(unknown) else None,
        unknown_classes=sorted(labelled - set(scored.classes)),
        unknown_objects=len(boxed),
        unknown_objects_boxed=int(boxed.sum()),
        unknown_boxed=share(boxed, scored.groups[boxes.matches.truth_frames[strangers]]),
        correct_boxes=int(right.sum()),
        misclassified_boxes=int(wrong.sum()),
        boxes_on_unknown=int(novel.sum()),
        compared_confidence=compared_confidence,
        scores={
            name: _box_report(values, scored.groups[ranked.frames], right, wrong, novel)
            for name, values in ranked.scores.items()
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


def _confusion(scored: ScoredSet, boxes: Matches) -> dict[str, dict[str, int]]:
    """Each object against its box at the cut-off, and `NOTHING` against each stray box."""
    names = [*scored.classes, NOTHING]
    truths = [box.label for image in scored.images for box in image.sample.boxes]
    guesses = np.append(boxes.labels, -1)[boxes.answers()]
    pairs = [(truths[i], names[guesses[i]]) for i in np.flatnonzero(boxes.truth.counted)]
    annotated = scored.known | np.array([bool(image.sample.boxes) for image in scored.images])
    wrong = boxes.having(Outcome.STRAY, Outcome.MISCLASSIFIED, Outcome.ON_UNKNOWN)
    spare = ~np.isin(np.arange(len(wrong)), boxes.answers())
    strays = boxes.labels[wrong & spare & annotated[boxes.frames]]
    return count_pairs(pairs + [(NOTHING, names[label]) for label in strays])
