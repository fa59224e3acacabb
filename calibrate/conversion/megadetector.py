"""MegaDetector batch output 1.6 (https://lila.science/megadetector-output-format).

Timelapse keeps only a box's first classification and has no place for an OOD score, so a review
is a first-ranked class. It also wants no name to be both a detection's and a classification's.
"""

import json
from collections import Counter
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.media_files import Omissions, media_files
from ood_edge.calibrate.conversion.observations import Observation, ObservedFrame
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.results.categories import EMPTY_CLASSES
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.results.row import Guess

NEEDS_REVIEW = "needs_review"

_CONVENTIONAL = ("animal", "person", "vehicle")
_WHOLE_FRAME = "whole_frame"
_REVIEW = ["0", 1.0]
_HUMAN = {"classification_method": "human"}

Fields = dict[str, Any]


def write_megadetector(photos: Photos, path: Path) -> None:
    """The images are written as they come, so the categories follow them."""
    catalogue, replaced = _Catalogue(photos), Omissions()
    info = {
        "format_version": "1.6",
        "detector": f"ood-edge {version('ood-edge')}",
        # Every box here has passed its cut-off already.
        "detector_metadata": {
            "typical_detection_threshold": 0.01,
            "conservative_detection_threshold": 0.01,
        },
        "classifier_metadata": {"typical_classification_threshold": 0.01},
    }
    with path.open("w", encoding="utf-8") as output:
        output.write(f'{{"info": {json.dumps(info)}, "images": [')
        separator = "\n"
        for file in media_files(photos):
            if file.replaced:
                replaced.add(file.name, any(frame.human for frame in file.frames))
                continue
            output.write(separator + json.dumps({"file": file.name} | catalogue.entry(file.frames)))
            separator = ",\n"
        categories = {key: name for name, key in catalogue.detections.items()}
        output.write(f'\n], "detection_categories": {json.dumps(categories)}, ')
        output.write(f'"classification_categories": {json.dumps(catalogue.class_names())}}}\n')
    replaced.report(
        "photos or videos whose names now belong to others, since this format has one entry a name",
        "--to csv and --to camtrap-dp keep them. If you have their files, put them in a folder of "
        "their own, and run on that too.",
    )


class _Catalogue:
    def __init__(self, photos: Photos) -> None:
        self.detections = {name: str(number) for number, name in enumerate(_CONVENTIONAL, 1)}
        self._classes: dict[str, str] = {}
        self._photos = photos

    def entry(self, frames: list[ObservedFrame]) -> Fields:
        first = frames[0].result
        # The format's validator wants a rate for every video, even one that failed to open.
        rate = {} if first.frame is None else {"frame_rate": first.frame_rate or 0.0}
        if all(frame.result.status == "error" for frame in frames):
            return rate | {"failure": first.error or "error", "detections": None}
        mark = _HUMAN if all(frame.human for frame in frames) else {}
        if first.frame is None:
            return {"detections": self._marked_boxes(frames[0])} | mark
        boxes = [
            box | {"frame_number": frame.result.frame}
            for frame in frames
            for box in self._marked_boxes(frame)
        ]
        numbers = [frame.result.frame for frame in frames]
        return rate | {"frames_processed": numbers, "detections": boxes} | mark

    def _marked_boxes(self, row: ObservedFrame) -> list[Fields]:
        if row.result.status == "error":  # As a failure, a video would lose its readable frames.
            return [self._frame_in_doubt()]
        return [box | _HUMAN if row.human else box for box in self._boxes(row)]

    def _boxes(self, row: ObservedFrame) -> list[Fields]:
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

    def _found(self, box: Observation, row: ObservedFrame) -> Fields:
        label = box.label or ""
        if box.confidence is None:
            return self._drawn(label, row.shares(box))
        if box.detector is None:
            return self._box(Guess(label, box.confidence), row.shares(box), self._ranked(box, ()))
        return self._box(box.detector, row.shares(box), self._ranked(box, box.top_labels))

    def _drawn(self, label: str, xywh: list[float]) -> Fields:
        """Behind a classifier, a person's label is a class too, unless only the detector has it."""
        classified, categories, classes = self._pair_names
        key = label_key(label)
        if not classified or key in _CONVENTIONAL or (key in categories and key not in classes):
            return self._box(Guess(label, 1.0), xywh, [])
        kinds = (n for n, _ in classified.most_common() if label_key(n) not in _CONVENTIONAL[1:])
        return self._box(Guess(next(kinds, "animal"), 1.0), xywh, [[self._class(label), 1.0]])

    @cached_property
    def _pair_names(self) -> tuple[Counter[str], set[str], set[str]]:
        """The categories of the boxes that a classifier labelled; all categories; its classes."""
        classified: Counter[str] = Counter()
        categories: set[str] = set()
        classes: set[str] = set()
        for box in (box for photo in self._photos for box in photo.result.detections or ()):
            categories.add((box.detector or box).label)
            classes.update(guess.label for guess in box.top_labels)
            if box.detector:
                classified[box.detector.label] += 1
        return classified, set(map(label_key, categories)), set(map(label_key, classes))

    def class_names(self) -> dict[str, str]:
        taken = {label_key(name) for name in (*self.detections, NEEDS_REVIEW)}
        return {"0": NEEDS_REVIEW} | {
            key: f"{name} (class)" if label_key(name) in taken else name
            for name, key in self._classes.items()
        }

    def _ranked(self, observed: Observation, guesses: tuple[Guess, ...]) -> list[Any]:
        ranked = [[self._class(guess.label), float(guess.confidence)] for guess in guesses]
        return [_REVIEW, *ranked] if observed.status == "review" else ranked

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
