"""How a detector's boxes compare with the labelled ones, as COCO matches them."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from ood_edge.calibrate.data.samples import Sample
from ood_edge.runtime.predictors.prediction import Detected, Prediction

IOU = 0.5
UNKNOWN = -1
LOWEST_CONFIDENCE = 0.02
"""mAP counts boxes down to this."""
PAPER_CONFIDENCE = 0.3
"""Scores are compared on the boxes at or above this."""

_COCO_IOUS = np.linspace(IOU, 0.95, 10)
_BOXES_AT_ONCE = 2048


class Outcome(IntEnum):
    CORRECT = 0
    MISCLASSIFIED = 1
    """On an object of another known class."""
    ON_UNKNOWN = 2
    STRAY = 3
    """On the background, badly placed, or a duplicate."""
    IGNORED = 4
    """On a difficult object or a crowd: neither a hit nor a miss."""


@dataclass(frozen=True)
class Truth:
    """One frame's labelled boxes."""

    xyxy: np.ndarray
    labels: np.ndarray
    counted: np.ndarray
    crowd: np.ndarray

    @classmethod
    def of(cls, sample: Sample, classes: list[str]) -> "Truth":
        boxes = sample.boxes
        labels = [classes.index(box.label) if box.label in classes else UNKNOWN for box in boxes]
        return cls(
            np.array([box.xyxy for box in boxes], np.float32).reshape(-1, 4),
            np.array(labels, int),
            np.array([box.kind == "object" for box in boxes], bool),
            np.array([box.kind == "crowd" for box in boxes], bool),
        )


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2:] - xyxy[..., :2]).prod(axis=-1)


def overlaps(first: np.ndarray, second: np.ndarray, crowd: np.ndarray | bool = False) -> np.ndarray:
    """IoU, [first, second]. Against a crowd, it is the share of the first box that lies inside."""
    return _iou(first[:, None], second[None], crowd)


def _iou(first: np.ndarray, second: np.ndarray, crowd: np.ndarray | bool) -> np.ndarray:
    a, b = first.astype(np.float64), second.astype(np.float64)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0)
    inside = shared.prod(axis=-1)
    return inside / np.where(crowd, areas(a), areas(a) + areas(b) - inside).clip(1e-12)


class Matches:
    """Every box of many frames, in frame order, with its `Outcome` at `IOU`.

    The most confident box takes an object first.
    """

    def __init__(self, found: list[Detected], truths: list[Truth]) -> None:
        self.labels = np.concatenate([one.labels for one in found])
        self.confidences = np.concatenate([one.confidences for one in found])
        self.frames = np.repeat(np.arange(len(found)), [len(one.labels) for one in found])
        self.scores = {
            name: np.concatenate([one.box_scores[name] for one in found])
            for name in found[0].box_scores
        }
        self.truth = truth = Truth(
            *(np.concatenate([getattr(t, field.name) for t in truths]) for field in fields(Truth))
        )
        self.truth_frames = np.repeat(np.arange(len(truths)), [len(t.labels) for t in truths])
        self.objects = truth.labels[truth.counted & (truth.labels != UNKNOWN)]
        self._near = self._near_pairs(np.concatenate([one.xyxy for one in found]))
        self.outcomes, self._taken = self._match(IOU)

    def _near_pairs(self, xyxy: np.ndarray) -> tuple[np.ndarray, ...]:
        """Box, object and IoU of each pair that reaches `IOU`: by box, the best object first."""
        first, end = (np.searchsorted(self.truth_frames, self.frames, s) for s in ("left", "right"))
        parts = []
        for boxes in np.array_split(np.arange(len(xyxy)), 1 + len(xyxy) // _BOXES_AT_ONCE):
            counts = end[boxes] - first[boxes]
            box = np.repeat(boxes, counts)
            thing = first[box] + np.arange(len(box)) - np.searchsorted(box, box)
            ious = _iou(xyxy[box], self.truth.xyxy[thing], self.truth.crowd[thing])
            order = np.lexsort((-ious, box))
            parts.append([column[order[ious[order] >= IOU]] for column in (box, thing, ious)])
        return tuple(np.concatenate(column) for column in zip(*parts, strict=True))

    def _match(self, iou: float) -> tuple[np.ndarray, np.ndarray]:
        """Each box's outcome, and for each object the box that took it, or -1."""
        truth = self.truth
        box, thing = (column[self._near[2] >= iou] for column in self._near[:2])
        same = self.labels[box] == truth.labels[thing]
        outcomes = np.full(len(self.labels), Outcome.STRAY)

        wrong = np.flatnonzero(~np.isin(box, box[same]) & ~truth.crowd[thing])
        best = wrong[np.unique(box[wrong], return_index=True)[1]]
        unknown = truth.labels[thing[best]] == UNKNOWN
        outcomes[box[best]] = np.where(unknown, Outcome.ON_UNKNOWN, Outcome.MISCLASSIFIED)

        order = np.lexsort((~truth.counted[thing[same]], box[same]))
        taken, crowd, takers = [-1] * len(truth.labels), truth.crowd.tolist(), {}
        for one, target in zip(box[same][order].tolist(), thing[same][order].tolist(), strict=True):
            if one not in takers and (taken[target] < 0 or crowd[target]):
                takers[one], taken[target] = target, one
        counted = truth.counted[list(takers.values())]
        outcomes[list(takers)] = np.where(counted, Outcome.CORRECT, Outcome.IGNORED)
        return outcomes, np.array(taken, int)

    def answers(self) -> np.ndarray:
        """For each object its own box, else the surest one of another class on it, else -1."""
        box, thing, _ = self._near
        spare = (self.outcomes[box] != Outcome.CORRECT) | (self.truth.labels[thing] == UNKNOWN)
        other = spare & (self.labels[box] != self.truth.labels[thing])
        things, first = np.unique(thing[other], return_index=True)
        answers = np.full(len(self._taken), -1)
        answers[things] = box[other][first]
        return np.where(self._taken >= 0, self._taken, answers)

    def having(self, *outcomes: Outcome, min_confidence: float = 0.0) -> np.ndarray:
        return np.isin(self.outcomes, outcomes) & (self.confidences >= min_confidence)

    def precision_recall(self, min_confidence: float = 0.0) -> tuple[float, float]:
        emitted = (self.confidences >= min_confidence) & (self.outcomes != Outcome.IGNORED)
        hits = int(self.having(Outcome.CORRECT, min_confidence=min_confidence).sum())
        return hits / max(1, int(emitted.sum())), hits / max(1, len(self.objects))

    def average_precisions(self, iou: float = IOU) -> dict[int, float]:
        """By class, for those that have objects: COCO's mean of the precision at 101 recalls."""
        outcomes = self.outcomes if iou == IOU else self._match(iou)[0]
        order = self._ranking[outcomes[self._ranking] != Outcome.IGNORED]
        labels, correct = self.labels[order], outcomes[order] == Outcome.CORRECT
        precisions = {}
        for label, count in zip(*np.unique(self.objects, return_counts=True), strict=True):
            hits = np.cumsum(correct[slice(*np.searchsorted(labels, [label, label + 1]))])
            best_from_here = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
            reached = np.searchsorted(hits / count, np.linspace(0, 1, 101))
            precisions[int(label)] = float(np.append(best_from_here, 0)[reached].mean())
        return precisions

    @cached_property
    def _ranking(self) -> np.ndarray:
        return np.lexsort((-self.confidences, self.labels))

    def map50(self) -> float:
        return self._mean_precision(IOU)

    def map50_95(self) -> float:
        """COCO's main figure: the mean over IoUs from 0.5 to 0.95."""
        return float(np.mean([self._mean_precision(iou) for iou in _COCO_IOUS]))

    def _mean_precision(self, iou: float) -> float:
        precisions = list(self.average_precisions(iou).values())
        return float(np.mean(precisions)) if precisions else 0.0


def named_boxes(
    prediction: Prediction, sample: Sample, classes: list[str], broad: list[str]
) -> Detected:
    """The boxes, with the label that each is judged by as a number in `classes`."""
    boxes = prediction.boxes
    assert boxes is not None
    names = [label.best.label for label in prediction.box_labels]
    for number, label in enumerate(prediction.box_labels):
        if label.detected.label not in broad or not sample.boxes:
            continue
        fits = overlaps(boxes.xyxy[[number]], np.array([box.xyxy for box in sample.boxes]))[0]
        truth = sample.boxes[fits.argmax()].label
        # An object that is labelled only `animal` tests the detector's name, and no species.
        if fits.max() >= IOU and truth == label.detected.label:
            names[number] = truth
    return replace(boxes, labels=np.array([classes.index(name) for name in names], int))
