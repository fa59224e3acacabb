"""A model's raw outputs as the fields of a row, which is still to be judged."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.predictors.outputs import Classified, Detected
from ood_edge.runtime.results.appearance import Appearance
from ood_edge.runtime.results.row import Detection, Guess, Result

TOP_LABELS = 3


def describe(row: Result, outputs: Classified | Detected, bundle: Bundle, score: str) -> Result:
    if not outputs.is_finite:
        return replace(row, status="review", reasons=("non_finite",))
    row = replace(row, ood_score=outputs.scores[score], looks=Appearance.of(outputs, score))
    if isinstance(outputs, Classified):
        guesses = _guesses(outputs, bundle)
        best = guesses[0]
        return replace(row, label=best.label, confidence=best.confidence, top_labels=guesses)
    corners = (
        outputs.xyxy.astype(np.float64) * np.tile((row.width or 0, row.height or 0), 2)
    ).round(2)
    return replace(
        row,
        reasons=(*row.reasons, "crowded") if outputs.crowded else row.reasons,
        detections=tuple(
            _detection(outputs, box, xyxy, bundle, score)
            for box, xyxy in enumerate(corners.tolist())
        ),
        frame_score=outputs.frame_score,
    )


def _detection(found: Detected, box: int, xyxy_px: Any, bundle: Bundle, score: str) -> Detection:
    own = Guess(bundle.model.classes[found.labels[box]], round(float(found.confidences[box]), 6))
    guesses = _guesses(found.crops[box], bundle) if box in found.crops else ()
    best = guesses[0] if guesses else own
    return Detection(
        xyxy_px=tuple(xyxy_px),
        label=best.label,
        confidence=best.confidence,
        ood_score=float(found.box_scores[score][box]),
        p_value=0.0,
        status="review",
        top_labels=guesses,
        detector=own if guesses else None,
    )


def _guesses(outputs: Classified, bundle: Bundle) -> tuple[Guess, ...]:
    classes, probabilities = (bundle.classifier or bundle).model.classes, outputs.probabilities
    return tuple(
        Guess(classes[index], round(float(probabilities[index]), 6))
        for index in np.argsort(-probabilities, kind="stable")[:TOP_LABELS]
    )
