"""How a detector's boxes compare with the labelled ones, at an IoU of 0.5, as COCO matches them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ood_edge.calibrate.dataset import Sample
from ood_edge.runtime.outputs import Detected

IOU = 0.5
UNKNOWN = -1
LOWEST_CONFIDENCE = 0.02
"""mAP counts boxes down to this."""
PAPER_CONFIDENCE = 0.3
"""Scores are compared on the boxes at or above this."""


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
        return cls(
            np.array([box.xyxy for box in boxes], np.float32).reshape(-1, 4),
            np.array(
                [classes.index(b.label) if b.label in classes else UNKNOWN for b in boxes], int
            ),
            np.array([box.kind == "object" for box in boxes], bool),
            np.array([box.kind == "crowd" for box in boxes], bool),
        )


def overlaps(first: np.ndarray, second: np.ndarray, crowd: np.ndarray | bool = False) -> np.ndarray:
    """IoU, [first, second]. Against a crowd, it is the share of the first box that lies inside."""
    a, b = first[:, None].astype(np.float64), second[None].astype(np.float64)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0)
    inside, own, other = (
        s.prod(axis=-1) for s in (shared, *(x[..., 2:] - x[..., :2] for x in (a, b)))
    )
    return inside / np.where(crowd, own, own + other - inside).clip(1e-12)


def match(found: Detected, truth: Truth) -> np.ndarray:
    """Each box's `Outcome`. The most confident box takes an object first."""
    ious = overlaps(found.xyxy, truth.xyxy, truth.crowd)
    free = np.ones(len(truth.labels), bool)
    outcomes = np.full(len(found.labels), Outcome.STRAY)
    for index, (row, label) in enumerate(zip(ious, found.labels, strict=True)):
        near, same = row >= IOU, truth.labels == label
        if (open_ := near & same & free).any():
            best = np.argmax(open_ * (row + 2 * truth.counted))
            outcomes[index] = Outcome.CORRECT if truth.counted[best] else Outcome.IGNORED
            free[best] = truth.crowd[best]
        elif (near & ~truth.crowd).any() and not (near & same).any():
            unknown = truth.labels[np.argmax(row * ~truth.crowd)] == UNKNOWN
            outcomes[index] = Outcome.ON_UNKNOWN if unknown else Outcome.MISCLASSIFIED
    return outcomes


class Matches:
    """Every box of many frames, in frame order, with its outcome."""

    def __init__(self, found: list[Detected], truths: list[Truth]) -> None:
        self.outcomes = np.concatenate([match(*pair) for pair in zip(found, truths, strict=True)])
        self.labels = np.concatenate([one.labels for one in found])
        self.confidences = np.concatenate([one.confidences for one in found])
        self.frames = np.repeat(np.arange(len(found)), [len(one.labels) for one in found])
        self.scores = {
            name: np.concatenate([one.box_scores[name] for one in found])
            for name in found[0].box_scores
        }
        self.objects = np.concatenate([t.labels[t.counted & (t.labels != UNKNOWN)] for t in truths])

    def having(self, *outcomes: Outcome, min_confidence: float = 0.0) -> np.ndarray:
        return np.isin(self.outcomes, outcomes) & (self.confidences >= min_confidence)

    def precision_recall(self, min_confidence: float = 0.0) -> tuple[float, float]:
        emitted = (self.confidences >= min_confidence) & (self.outcomes != Outcome.IGNORED)
        hits = int(self.having(Outcome.CORRECT, min_confidence=min_confidence).sum())
        return hits / max(1, int(emitted.sum())), hits / max(1, len(self.objects))

    def average_precisions(self) -> dict[int, float]:
        """By class, for those that have objects: COCO's mean of the precision at 101 recalls."""
        order = np.argsort(-self.confidences, kind="stable")
        order = order[self.outcomes[order] != Outcome.IGNORED]
        precisions = {}
        for label, count in zip(*np.unique(self.objects, return_counts=True), strict=True):
            hits = np.cumsum(self.outcomes[order[self.labels[order] == label]] == Outcome.CORRECT)
            best_from_here = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
            reached = np.searchsorted(hits / count, np.linspace(0, 1, 101))
            precisions[int(label)] = float(np.append(best_from_here, 0)[reached].mean())
        return precisions

    def map50(self) -> float:
        return float(np.mean([*self.average_precisions().values()] or [0]))
