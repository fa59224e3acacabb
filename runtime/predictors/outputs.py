"""What a model gives for one image, before any threshold. Higher scores are stranger."""

from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Classified:
    logits: np.ndarray
    """[classes]"""
    scores: dict[str, float]
    attention: np.ndarray
    """[rows, columns]: the last block's attention from the CLS token to each patch."""
    features: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[width]: near each other for images that look alike."""

    @property
    def probabilities(self) -> np.ndarray:
        exponentials = np.exp(self.logits.astype(np.float64) - self.logits.max())
        return exponentials / exponentials.sum()

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite([*self.logits, *self.scores.values()]).all())


@dataclass(frozen=True)
class Detected:
    """The boxes at or above a cut-off, most confident first."""

    xyxy: np.ndarray
    """[boxes, 4], as shares of the frame's width and height."""
    labels: np.ndarray
    confidences: np.ndarray
    box_scores: dict[str, np.ndarray]
    frame_score: float
    """On the same scale as every box score."""
    crowded: bool
    """The graph ran out of room, so boxes may be missing."""
    is_finite: bool
    features: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[width]: near each other for frames that look alike."""
    crops: dict[int, Classified] = field(default_factory=dict)
    """By box number: what a pair's classifier made of it."""

    @property
    def scores(self) -> dict[str, float]:
        """For each box score, the frame's statistic: the largest of its own and its boxes'."""
        return {
            name: float(values.max(initial=self.frame_score))
            for name, values in self.box_scores.items()
        }

    def above(self, min_confidence: float) -> "Detected":
        kept = self.confidences >= min_confidence
        return replace(
            self,
            xyxy=self.xyxy[kept],
            labels=self.labels[kept],
            confidences=self.confidences[kept],
            box_scores={name: values[kept] for name, values in self.box_scores.items()},
        )
