"""What any kind of model says about one frame, before any threshold. Higher scores are stranger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from ood_edge.runtime.media.regions import WHOLE, Region, covering, covering_size, to_frame
from ood_edge.runtime.predictors.flaws import find_flaws
from ood_edge.runtime.results.categories import names_nothing
from ood_edge.runtime.results.reasons import Evidence
from ood_edge.runtime.results.row import Detection, Flaw, Guess, Reason, Result


@dataclass(frozen=True)
class Detected:
    """The boxes at or above a cut-off, most confident first."""

    xyxy: np.ndarray
    """[boxes, 4], as shares of the frame's width and height."""
    labels: np.ndarray
    """Numbers of the detector's own classes."""
    confidences: np.ndarray
    box_scores: dict[str, np.ndarray]
    frame_score: float
    """On the same scale as every box score."""
    crowded: bool
    """The graph ran out of room, so boxes may be missing."""
    is_finite: bool

    @property
    def scores(self) -> dict[str, float]:
        """For each box score, the frame's statistic: the largest of its own and its boxes'."""
        return {
            name: float(values.max(initial=self.frame_score))
            for name, values in self.box_scores.items()
        }

    def in_frame(self, roi: Region | None) -> "Detected":
        """For boxes that were found in `roi`, and are still in shares of it."""
        return replace(self, xyxy=to_frame(self.xyxy, roi)) if roi else self

    def above(self, min_confidence: float) -> "Detected":
        kept = self.confidences >= min_confidence
        return replace(
            self,
            xyxy=self.xyxy[kept],
            labels=self.labels[kept],
            confidences=self.confidences[kept],
            box_scores={name: values[kept] for name, values in self.box_scores.items()},
        )


class BoxLabel(NamedTuple):
    detected: Guess
    classified: tuple[Guess, ...] = ()
    """A classifier's best labels for the box, if one saw it."""

    @property
    def best(self) -> Guess:
        return self.classified[0] if self.classified else self.detected


def with_labels(
    evidence: Evidence,
    guesses: Sequence[Guess],
    boxes: Sequence[BoxLabel] | None,
    empty_confidence: float | None = None,
    good_classes: Collection[str] = (),
) -> Evidence:
    """`evidence`, with how sure the frame's own label is or, if it has none, its boxes are."""
    if guesses:
        says_empty = names_nothing(guesses[0].label, good_classes)
        return evidence._replace(confidence=guesses[0].confidence, says_empty=says_empty)
    if boxes is None:
        return evidence
    if not boxes:
        return evidence._replace(says_empty=True, box_confidence=empty_confidence or 0.0)
    return evidence._replace(
        confidence=min((box.best.confidence for box in boxes if box.classified), default=1.0),
        box_confidence=min(box.detected.confidence for box in boxes),
    )


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Each kind of model fills in what it has. One that is not finite holds nothing else."""

    is_finite: bool = True
    scores: dict[str, float] = field(default_factory=dict)
    """The whole frame's, by name."""
    features: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[width]: near each other for frames that look alike."""
    guesses: tuple[Guess, ...] = ()
    """The best labels for the whole frame, the surest first."""
    only_label: str | None = None
    """In their place, from a model that has no choice of labels."""
    heat: np.ndarray | None = None
    """[rows, columns] over `region`, on any positive scale: where a reviewer should look."""
    flaw_map: np.ndarray | None = None
    """[rows, columns] over `region`: how strange each place is.

    The scale is fixed. The strangest place of a known frame is 0 on average, and varies by 1.
    """
    boxes: Detected | None = None
    """At the calibrated cut-off. None from a model that finds no boxes."""
    box_labels: tuple[BoxLabel, ...] = ()
    """One for each of `boxes`."""
    empty_confidence: float | None = None
    """From a detector that gives no box: 1 less the confidence of the surest that it dropped."""
    faint_boxes: Detected | None = None
    """If asked for: `boxes`, followed by those below the cut-off."""
    damaged: bool = False
    """The picture was salvaged from a damaged file."""
    region: Region = WHOLE
    """The part of the frame that the model saw."""

    def evidence(self, score: str, good_classes: Collection[str] = ()) -> Evidence:
        """What the decision needs, if `score` decides."""
        doubts = Evidence(
            self.scores[score],
            crowded=self.boxes is not None and self.boxes.crowded,
            damaged=self.damaged,
        )
        boxes = self.box_labels if self.boxes else None
        return with_labels(doubts, self.guesses, boxes, self.empty_confidence, good_classes)

    def fill(self, row: Result, score: str, size_wh: tuple[int, int]) -> Result:
        """`row` with this prediction in it, for a `DecisionRule` to judge."""
        if not self.is_finite:
            return msgspec.structs.replace(row, status="review", reasons=("non_finite",))
        reasons: list[Reason] = []
        if self.boxes and self.boxes.crowded:
            reasons.append("crowded")
        if self.damaged:
            reasons.append("damaged")
        best = self.guesses[0] if self.guesses else None
        return msgspec.structs.replace(
            row,
            ood_score=self.scores[score],
            reasons=tuple(reasons),
            label=best.label if best else self.only_label,
            confidence=best.confidence if best else None,
            top_labels=self.guesses,
            detections=self._detections(self.boxes, score, size_wh) if self.boxes else None,
            frame_score=self.boxes.frame_score if self.boxes else None,
            empty_confidence=self.empty_confidence,
            flaws=self.flaws(size_wh),
        )

    def flaws(self, size_wh: tuple[int, int]) -> tuple[Flaw, ...] | None:
        """In the pixels of the whole frame, whose size is `size_wh`."""
        if self.flaw_map is None:
            return None
        corner = covering(self.region, size_wh)[:2] * 2
        return tuple(
            Flaw(tuple(np.add(flaw.xyxy_px, corner).round(2).tolist()), flaw.score)
            for flaw in find_flaws(self.flaw_map, covering_size(self.region, size_wh))
        )

    def _detections(
        self, boxes: Detected, score: str, size_wh: tuple[int, int]
    ) -> tuple[Detection, ...]:
        corners = (boxes.xyxy.astype(np.float64) * np.tile(size_wh, 2)).round(2).tolist()
        scores = boxes.box_scores[score].tolist()
        return tuple(
            Detection(
                xyxy_px=tuple(xyxy_px),
                label=label.best.label,
                confidence=label.best.confidence,
                ood_score=box_score,
                p_value=0.0,
                status="review",
                top_labels=label.classified,
                detector=label.detected if label.classified else None,
            )
            for xyxy_px, box_score, label in zip(corners, scores, self.box_labels, strict=True)
        )
