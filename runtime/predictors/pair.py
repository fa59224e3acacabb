"""A pair: a detector finds the objects, and a classifier from another bundle names them."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.manifest import Graph, ModelCard
from ood_edge.runtime.media.images import Original, decode_crops
from ood_edge.runtime.predictors.base import REVIEW_BELOW, Predictor
from ood_edge.runtime.predictors.detector import Detector
from ood_edge.runtime.predictors.prediction import BoxLabel, Prediction


class Pair(Detector):
    """Each box keeps the stranger of its two scores. Faint boxes are not classified or given."""

    settings = ("min_confidence", "review_below", "classify")

    def __init__(
        self, card: ModelCard, sessions: Sequence[Session], classifier: Predictor, graph: Graph
    ) -> None:
        """`graph` is the one that `classifier` runs."""
        super().__init__(card, sessions)
        self._classifier, self._score_scales = classifier, graph.score_scales

    @classmethod
    def default_policy(cls, card: ModelCard) -> Policy:
        alone, classes = super().default_policy(card), tuple(sorted(card.classes))
        return msgspec.structs.replace(alone, review_below=REVIEW_BELOW, classify=classes)

    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        found = super().predict(pixels, original, policy)
        if found.boxes is None:
            return found
        labels = list(found.box_labels)
        chosen = [n for n, label in enumerate(labels) if label.detected.label in policy.classify]
        if not chosen:
            return found
        regions = [tuple(xyxy) for xyxy in found.boxes.xyxy[chosen].clip(0, 1).tolist()]
        cut_out = decode_crops(original, self._classifier.card.preprocessing, regions)
        crops = dict(zip(chosen, self._classifier.predict_crops(cut_out, policy), strict=True))
        if not all(crop.is_finite for crop in crops.values()):
            return Prediction(is_finite=False)

        # The detector's scores are standardised on its validation frames, so the classifier's is.
        score = str(policy.classifier_score)
        mean, spread = self._score_scales[score]
        strangeness = np.full(len(labels), -np.inf, np.float32)
        for number, crop in crops.items():
            strangeness[number] = (crop.scores[score] - mean) / spread
            labels[number] = BoxLabel(labels[number].detected, crop.guesses)
        joint = {name: np.maximum(own, strangeness) for name, own in found.boxes.box_scores.items()}
        boxes = replace(found.boxes, box_scores=joint)
        strangest = max(crops, key=joint[policy.score].item)
        return Prediction(
            scores=boxes.scores,
            features=crops[strangest].features,  # The animal, not the scene around it.
            boxes=boxes,
            box_labels=tuple(labels),
            flaw_map=found.flaw_map,
        )
