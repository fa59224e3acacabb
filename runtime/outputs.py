"""What a model gives for one image, before any threshold. Higher scores are stranger."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Classified:
    logits: np.ndarray
    """[classes]"""
    scores: dict[str, float]
    attention: np.ndarray
    """[rows, columns]: the last block's attention from the CLS token to each patch."""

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

    @property
    def scores(self) -> dict[str, float]:
        """For each box score, the frame's statistic: the largest of its own and its boxes'."""
        return {
            name: float(values.max(initial=self.frame_score))
            for name, values in self.box_scores.items()
        }

    def above(self, min_confidence: float) -> "Detected":
        kept = self.confidences >= min_confidence
        return Detected(
            self.xyxy[kept],
            self.labels[kept],
            self.confidences[kept],
            {name: values[kept] for name, values in self.box_scores.items()},
            self.frame_score,
            self.crowded,
            self.is_finite,
        )
