"""From a model's raw outputs to labels, and the reasons to doubt them."""

from typing import Any

import msgspec
import numpy as np

from ood_edge.runtime.bundle.calibration import Calibration, PValues, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.media.images import DecodedImage
from ood_edge.runtime.predictors.outputs import Classified, Detected
from ood_edge.runtime.results.appearance import Appearance
from ood_edge.runtime.results.row import Detection, Guess, Reason, Result

TOP_LABELS = 3


class DecisionRule:
    """Each method returns `result` with its status and the evidence for it filled in."""

    def __init__(self, bundle: Bundle, calibration: Calibration, record: Record) -> None:
        self._classes = bundle.model.classes
        self._guessable = (bundle.classifier or bundle).model.classes
        self._policy = policy = calibration.policy
        groups = np.array(calibration.images.groups)
        self._p_values = PValues(record.scores[policy.score], groups)
        if boxes := record.boxes:
            self._box_p_values = PValues(boxes.scores[policy.score], groups[boxes.images])
        self.threshold = record.threshold

    def on_label(self, result: Result, frame: DecodedImage, outputs: Classified) -> Result:
        if not outputs.is_finite:
            return msgspec.structs.replace(result, status="review", reasons=("non_finite",))
        guesses = self._guesses(outputs)
        return self._conclude(
            result,
            outputs,
            {"low_confidence": self._is_unsure(guesses), "damaged": frame.damaged},
            label=guesses[0].label,
            confidence=guesses[0].confidence,
            top_labels=guesses,
        )

    def on_boxes(self, result: Result, frame: DecodedImage, found: Detected) -> Result:
        if not found.is_finite:
            return msgspec.structs.replace(result, status="review", reasons=("non_finite",))
        corners = (found.xyxy.astype(np.float64) * np.tile(frame.size_wh, 2)).round(2).tolist()
        detections = tuple(self._detection(found, box, xyxy) for box, xyxy in enumerate(corners))
        unsure = any(self._is_unsure(detection.top_labels) for detection in detections)
        return self._conclude(
            result,
            found,
            {"low_confidence": unsure, "crowded": found.crowded, "damaged": frame.damaged},
            detections=detections,
            frame_score=found.frame_score,
        )

    def _detection(self, found: Detected, box: int, xyxy_px: Any) -> Detection:
        score = float(found.box_scores[self._policy.score][box])
        own = Guess(self._classes[found.labels[box]], round(float(found.confidences[box]), 6))
        guesses = self._guesses(found.crops[box]) if box in found.crops else ()
        best = guesses[0] if guesses else own
        return Detection(
            xyxy_px=tuple(xyxy_px),
            label=best.label,
            confidence=best.confidence,
            ood_score=score,
            p_value=float(self._box_p_values(score)),
            status="review" if score > self.threshold or self._is_unsure(guesses) else "accept",
            top_labels=guesses,
            detector=own if guesses else None,
        )

    def _guesses(self, outputs: Classified) -> tuple[Guess, ...]:
        probabilities = outputs.probabilities
        return tuple(
            Guess(self._guessable[index], round(float(probabilities[index]), 6))
            for index in np.argsort(-probabilities, kind="stable")[:TOP_LABELS]
        )

    def _is_unsure(self, guesses: tuple[Guess, ...]) -> bool:
        return bool(guesses) and guesses[0].confidence < self._policy.review_below

    def _conclude(
        self,
        result: Result,
        outputs: Classified | Detected,
        doubts: dict[Reason, bool],
        **fields: Any,
    ) -> Result:
        score = outputs.scores[self._policy.score]
        doubts = {"unfamiliar": score > self.threshold, **doubts}
        reasons = tuple(reason for reason, holds in doubts.items() if holds)
        return msgspec.structs.replace(
            result,
            status="review" if reasons else "accept",
            reasons=reasons,
            ood_score=score,
            p_value=float(self._p_values(score)),
            looks=Appearance.of(outputs, self._policy.score) if reasons else None,
            **fields,
        )
