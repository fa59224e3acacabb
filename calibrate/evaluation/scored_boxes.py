"""The boxes of a test set's predictions, matched to its labelled objects."""

import numpy as np

from ood_edge.calibrate.box_metrics import (
    LOWEST_CONFIDENCE,
    UNKNOWN,
    Matches,
    Outcome,
    Truth,
    named_boxes,
)
from ood_edge.calibrate.data.samples import Sample
from ood_edge.runtime.predictors.prediction import Prediction


class ScoredBoxes:
    """Each list has one entry a frame.

    Attributes:
        matches: of the boxes that `run` would give.
        ranked: those boxes and, if the model gives them, fainter ones down to `lowest_confidence`.
    """

    def __init__(
        self,
        predictions: list[Prediction],
        samples: list[Sample],
        classes: list[str],
        broad: list[str],
        cut_off: float,
    ) -> None:
        self.cut_off = self.lowest_confidence = cut_off
        self.truths = [Truth.of(sample, classes) for sample in samples]
        self.ranked = [
            named_boxes(prediction, sample, classes, broad)
            for prediction, sample in zip(predictions, samples, strict=True)
        ]
        self.matches = Matches(self.ranked, self.truths)
        if faint := [one.faint_boxes for one in predictions if one.faint_boxes]:
            self.ranked, self.lowest_confidence = faint, min(LOWEST_CONFIDENCE, self.cut_off)

    def count_given(self) -> np.ndarray:
        return self._by_frame(self.matches.frames[~self.matches.having(Outcome.IGNORED)])

    def count_right(self) -> np.ndarray:
        return self._by_frame(self.matches.frames[self.matches.having(Outcome.CORRECT)])

    def count_objects(self) -> np.ndarray:
        """Those of known classes, which the model should find."""
        truth = self.matches.truth
        return self._by_frame(self.matches.truth_frames[truth.counted & (truth.labels != UNKNOWN)])

    def _by_frame(self, frames: np.ndarray) -> np.ndarray:
        return np.bincount(frames, minlength=len(self.truths))
