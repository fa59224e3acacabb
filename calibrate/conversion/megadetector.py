"""MegaDetector batch output 1.6 (https://lila.science/megadetector-output-format).

Timelapse keeps only a box's first classification and has no place for an OOD score, so a review
is a first-ranked class. It also wants no name to be both a detection's and a classification's.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.file_names import by_relative_path
from ood_edge.calibrate.conversion.observations import EMPTY_CLASSES, Finding, Judged
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.results.row import Guess

NEEDS_REVIEW = "needs_review"

_CONVENTIONAL = ("animal", "person", "vehicle")
_WHOLE_FRAME = "whole_frame"
_REVIEW = ["0", 1.0]
_HUMAN = {"classification_method": "human"}

Fields = dict[str, Any]


@dataclass(frozen=True, slots=True)
class _Frame:
    number: int | None
    rate: float | None
    failure: str | None
    human: bool
    boxes: list[Fields]


def write_megadetector(rows: Iterable[Judged], path: Path) -> None:
    catalogue = _Catalogue()
    files = by_relative_path(rows, catalogue.frame)
    catalogue.name_human_boxes()
    images = [{"file": file, **catalogue.entry(frames)} for file, frames in files.items()]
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
        "classification_categories": catalogue.class_names(),
        "images": images,
    }
    path.write_text(json.dumps(document), encoding="utf-8")


class _Catalogue:
    def __init__(self) -> None:
        self.detections = {name: str(number) for number, name in enumerate(_CONVENTIONAL, 1)}
        self._classes: dict[str, str] = {}
        self._classified: Counter[str] = Counter()
        """The detector's names for the boxes that a classifier went on to label."""
        self._human_boxes: list[tuple[Fields, str]] = []

    def frame(self, row: Judged) -> _Frame:
        result = row.result
        failure = (result.error or "error") if result.status == "error" else None
        boxes = [] if failure else self._boxes(row)
        if row.human is not None:
            for box in boxes:
                box |= _HUMAN
        return _Frame(result.frame, result.frame_rate, failure, row.human is not None, boxes)

    def entry(self, frames: list[_Frame]) -> Fields:
        first, scored = frames[0], [frame for frame in frames if frame.failure is None]
        # The format's validator wants a rate for every video, even one that failed to open.
        rate = {} if first.number is None else {"frame_rate": first.rate or 0.0}
        if not scored:
            return rate | {"failure": first.failure, "detections": None}
        mark = _HUMAN if all(frame.human for frame in frames) else {}
        if first.number is None:
            return {"detections": first.boxes} | mark
        # As a failure, a damaged video would lose the frames that could be read.
        boxes = [
            box | {"frame_number": frame.number}
            for frame in frames
            for box in ([self._frame_in_doubt()] if frame.failure else frame.boxes)
        ]
        numbers = [frame.number for frame in frames]
        return rate | {"frames_processed": numbers, "detections": boxes} | mark

    def _boxes(self, row: Judged) -> list[Fields]:
        whole, doubted = row.whole, row.whole.status == "review"
        if row.boxes is None:
            if not doubted and label_key(whole.label or "") in EMPTY_CLASSES:
                return []
            certain = (Guess(whole.label, 1.0),) if whole.label else ()
            ranked = self._ranked(whole, whole.top_labels if row.human is None else certain)
            return [self._box(Guess("animal", 1.0), row.shares(whole), ranked)]
        boxes = [self._found(box, row) for box in row.boxes]
        if doubted and not any(box.status == "review" for box in row.boxes):
            boxes.insert(0, self._frame_in_doubt())
        return boxes

    def _found(self, box: Finding, row: Judged) -> Fields:
        label = box.label or ""
        if box.confidence is None:
            fields = {"category": None, "conf": 1.0, "bbox": row.shares(box)}
            self._human_boxes.append((fields, label))
            return fields
        if box.detector is None:
            return self._box(Guess(label, box.confidence), row.shares(box), self._ranked(box, ()))
        self._classified[box.detector.label] += 1
        return self._box(box.detector, row.shares(box), self._ranked(box, box.top_labels))

    def name_human_boxes(self) -> None:
        """Behind a classifier, a person's label is a class too, unless the detector has it."""
        kinds = [
            n for n, _ in self._classified.most_common() if label_key(n) not in _CONVENTIONAL[1:]
        ]
        own = {label_key(name) for name in (*self.detections, *self._classified)}
        for fields, label in self._human_boxes:
            is_class = label_key(label) not in own or label in self._classes
            if self._classified and is_class and label_key(label) not in _CONVENTIONAL:
                fields["category"] = self._category(kinds[0] if kinds else "animal")
                fields["classifications"] = [[self._class(label), 1.0]]
            else:
                fields["category"] = self._category(label)

    def class_names(self) -> dict[str, str]:
        taken = {label_key(name) for name in (*self.detections, NEEDS_REVIEW)}
        return {"0": NEEDS_REVIEW} | {
            key: f"{name} (class)" if label_key(name) in taken else name
            for name, key in self._classes.items()
        }

    def _ranked(self, finding: Finding, guesses: tuple[Guess, ...]) -> list[Any]:
        ranked = [[self._class(guess.label), float(guess.confidence)] for guess in guesses]
        return [_REVIEW, *ranked] if finding.status == "review" else ranked

    def _class(self, label: str) -> str:
        return self._classes.setdefault(label, str(len(self._classes) + 1))

    def _category(self, label: str) -> str:
        name = label_key(label) if label_key(label) in _CONVENTIONAL else label
        name = f"{name} (box)" if name == NEEDS_REVIEW else name
        return self.detections.setdefault(name, str(len(self.detections) + 1))

    def _frame_in_doubt(self) -> Fields:
        return self._box(Guess(_WHOLE_FRAME, 1.0), [0.0, 0.0, 1.0, 1.0], [_REVIEW])

    def _box(self, kind: Guess, xywh: list[float], classifications: list[Any]) -> Fields:
        box = {"category": self._category(kind.label), "conf": float(kind.confidence), "bbox": xywh}
        return box | ({"classifications": classifications} if classifications else {})
