"""A detector: a box, a label and scores for each object."""

from typing import Any, ClassVar

import numpy as np
from PIL import Image

from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.media.images import Original
from ood_edge.runtime.predictors.base import REVIEW_RATE, Description, Predictor
from ood_edge.runtime.predictors.prediction import BoxLabel, Detected, Prediction
from ood_edge.runtime.results.pictures import boxes_picture
from ood_edge.runtime.results.row import Guess, Result

BOXES_AT_ONCE = 8
"""The rows that the second graph takes."""

# Box scores that vary smoothly with the image, and between them use all of the second graph.
_PROBED_BOX_SCORES = ("prototype", "flow_likelihood", "mahalanobis")


class Detector(Predictor):
    """The first graph finds boxes, and the second scores those that reach the cut-off."""

    settings: ClassVar[tuple[str, ...]] = ("min_confidence",)
    picture_options = ("annotate",)

    @classmethod
    def background_frames(cls, card: ModelCard) -> int:
        assert card.detector is not None
        return card.detector.background_frames

    @classmethod
    def default_policy(cls, card: ModelCard) -> Policy:
        assert card.detector is not None
        return Policy(card.default_score, REVIEW_RATE, None, 0, card.detector.min_confidence)

    @classmethod
    def describe(cls, card: ModelCard) -> Description:
        detector, boxes = card.detector, sum(card.training.validation_counts.values())
        assert detector is not None
        facts = {
            "Validation": f"mAP50 {card.training.validation_accuracy:.3f} on {boxes} boxes",
            "Detector": f"{detector.arch}, strides {detector.strides_px}, at most "
            f"{detector.max_boxes} boxes a frame, default cut-off {detector.min_confidence:g}",
        }
        if detector.second_backbone:
            facts["Second backbone"] = detector.second_backbone
        return Description(facts, "on misclassified boxes", "map50_lost", "mAP50 lost", "boxes")

    def warm_up(self) -> int:
        raw = self.sessions[0].run(self.card.preprocessing.blank_pixels()[None])
        self._score_boxes(raw["descriptors"][:1])
        return int(raw["probabilities"].shape[1])

    def detect(self, pixels: np.ndarray, min_confidence: float) -> Detected:
        return self._boxes(self.sessions[0].run(pixels[None]), min_confidence)

    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        """Outputs from before boxes are ranked or cut, where a rounding could swap two."""
        raw = self.sessions[0].run(pixels[None])
        fixed = self._score_boxes(raw["descriptors"][len(raw["boxes"]) :])
        outputs = {name: raw[name] for name in ("logits", "offsets", "best", "frame")}
        if "flaw_map" in raw:  # Probes are strange all over, so their frame score would hide it.
            outputs["flaw_map"] = np.array([raw["flaw_map"].max(), raw["flaw_map"].mean()])
        return outputs | {name: fixed[name] for name in _PROBED_BOX_SCORES}

    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        cut_off, roi = policy.min_confidence, self.card.preprocessing.roi
        assert cut_off is not None
        raw = self.sessions[0].run(pixels[None])
        boxes = self._boxes(raw, cut_off)
        if not boxes.is_finite:
            return Prediction(is_finite=False)
        labels = tuple(
            BoxLabel(Guess(self.card.classes[label], round(float(confidence), 6)))
            for label, confidence in zip(boxes.labels, boxes.confidences, strict=True)
        )
        return Prediction(
            scores=boxes.scores,
            features=raw["features"][0],
            flaw_map=raw.get("flaw_map"),  # Bundles of version 0.1.0 have none.
            boxes=boxes.in_frame(roi),
            box_labels=labels,
            empty_confidence=None if labels else round(1 - float(raw["probabilities"].max()), 6),
            faint_boxes=None
            if faint is None
            else self._boxes(raw, min(faint, cut_off)).in_frame(roi),
        )

    def draw(self, original: Original, prediction: Prediction, row: Result) -> Image.Image | None:
        return boxes_picture(original, self.card.preprocessing, row, prediction.flaw_map)

    def _boxes(self, raw: dict[str, np.ndarray], min_confidence: float) -> Detected:
        probabilities = raw["probabilities"]
        kept = np.flatnonzero(probabilities.max(axis=1) >= min_confidence)
        scores = self._score_boxes(raw["descriptors"][kept])
        return Detected(
            xyxy=raw["boxes"][kept],
            labels=probabilities[kept].argmax(axis=1),
            confidences=probabilities[kept].max(axis=1),
            box_scores=scores,
            frame_score=raw["frame"].item(),
            crowded=raw["next_confidence"].item() >= min_confidence,
            is_finite=all(np.isfinite(part).all() for part in (*raw.values(), *scores.values())),
        )

    def _score_boxes(self, descriptors: np.ndarray) -> dict[str, np.ndarray]:
        table = np.empty((len(descriptors), len(self.card.scores)), np.float32)
        for start in range(0, len(descriptors), BOXES_AT_ONCE):
            rows = descriptors[start : start + BOXES_AT_ONCE]
            filled = np.resize(rows, (BOXES_AT_ONCE, rows.shape[1]))
            table[start : start + len(rows)] = self.sessions[1].run(filled)["scores"][: len(rows)]
        return dict(zip(self.card.scores, table.T, strict=True))
