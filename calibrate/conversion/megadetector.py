"""MegaDetector batch output 1.6 (https://lila.science/megadetector-output-format).

Timelapse keeps only a box's first classification and has no place for an OOD score, so a review
is a first-ranked class. It also wants no name to be both a detection's and a classification's.
"""

import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.places import EMPTY_CLASSES, by_relative_path, shares
from ood_edge.calibrate.dataset import label_key
from ood_edge.runtime.results import Result

NEEDS_REVIEW = "needs_review"

_CONVENTIONAL = ("animal", "person", "vehicle")
_WHOLE = [0.0, 0.0, 1.0, 1.0]


def write_megadetector(results: Iterable[Result], path: Path) -> None:
    catalogue = _Catalogue()
    entries = by_relative_path(results, catalogue.entry)
    document = {
        "info": {
            "format_version": "1.6",
            "detector": f"ood-edge {version('ood-edge')}",
            # Every box here has passed its cut-off already.
            "detector_metadata": {
                "typical_detection_threshold": 0.01,
                "conservative_detection_threshold": 0.01,
            },
            "classifier_metadata": {"typical_classification_threshold": 0.01},
        },
        "detection_categories": {key: name for name, key in catalogue.detections.items()},
        "classification_categories": {key: name for name, key in catalogue.classes.items()},
        "images": [{"file": file, **entry} for file, entry in entries.items()],
    }
    path.write_text(json.dumps(document), encoding="utf-8")


class _Catalogue:
    def __init__(self) -> None:
        self.detections = {name: str(number) for number, name in enumerate(_CONVENTIONAL, 1)}
        self.classes = {NEEDS_REVIEW: "0"}

    def entry(self, result: Result) -> dict[str, Any]:
        if result.status == "error":
            return {"failure": result.error, "detections": None}
        review = [["0", 1.0]] if result.status == "review" else []
        if result.detections is None:
            if not review and label_key(result.label or "") in EMPTY_CLASSES:
                return {"detections": []}
            guesses = [[self._class(g.label), float(g.confidence)] for g in result.top_labels]
            return {"detections": [self._box("animal", 1.0, _WHOLE, review + guesses)]}
        boxes = []
        for box in result.detections:
            doubt = review if box.status == "review" else []
            boxes.append(self._box(box.label, box.confidence, shares(box, result), doubt))
        if review and not any("classifications" in box for box in boxes):
            boxes.insert(0, self._box("whole_frame", 1.0, _WHOLE, review))
        return {"detections": boxes}

    def _class(self, label: str) -> str:
        taken = label_key(label) in (*_CONVENTIONAL, NEEDS_REVIEW)
        name = f"{label} (class)" if taken else label
        return self.classes.setdefault(name, str(len(self.classes)))

    def _box(
        self, label: str, confidence: float, xywh: list[float], classifications: list[Any]
    ) -> dict[str, Any]:
        name = label_key(label) if label_key(label) in _CONVENTIONAL else label
        name = f"{name} (box)" if name == NEEDS_REVIEW else name
        return {
            "category": self.detections.setdefault(name, str(len(self.detections) + 1)),
            "conf": float(confidence),
            "bbox": xywh,
        } | ({"classifications": classifications} if classifications else {})
