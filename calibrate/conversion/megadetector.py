"""MegaDetector batch output 1.6 (https://lila.science/megadetector-output-format).

Timelapse keeps only a box's surest classification and has no place for an OOD score, so a review
is a class, ranked first. It also wants no name to be both a detection's and a classification's.
"""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.archive import Archive
from ood_edge.calibrate.conversion.observations import Observation, ObservedFrame, observe
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.media.finds import category_named
from ood_edge.runtime.results.categories import ANIMAL, NEEDS_REVIEW, PERSON, VEHICLE, names_empty
from ood_edge.runtime.results.hash_index import text_hash
from ood_edge.runtime.results.row import Guess

_CONVENTIONAL = (ANIMAL, PERSON, VEHICLE)
_WHOLE_FRAME = "whole_frame"
_REVIEW = ["0", 1.0]
_HUMAN = {"classification_method": "human"}
_DROPPED_BELOW, _LEAST_CONFIDENCE = 0.03, 0.04
"""Timelapse drops a box under the first, and with it the review."""
_SUREST_GUESS = 0.999
"""For a review. On a tie with `needs_review`, Timelapse would keep the guess."""
_FIRST_NUMBER, _NUMBERS = 10**8, 9 * 10**8

Fields = dict[str, Any]


def write_megadetector(archive: Archive, path: Path) -> None:
    """The images are written as they come, so the categories follow them."""
    catalogue, replaced = _Catalogue(archive), Omissions()
    info = {
        "format_version": "1.6",
        "detector": f"ood-edge {version('ood-edge')}",
        # Every box here has passed its cut-off already.
        "detector_metadata": {
            "typical_detection_threshold": _DROPPED_BELOW,
            "conservative_detection_threshold": _DROPPED_BELOW,
        },
        "classifier_metadata": {"typical_classification_threshold": 0.01},
    }
    with path.open("w", encoding="utf-8") as output:
        output.write(f'{{"info": {json.dumps(info)}, "images": [')
        separator = "\n"
        for file in archive.files():
            if file.replaced:
                replaced.add(file.name, file.is_labelled)
                continue
            entry = catalogue.entry([observe(photo) for photo in file.photos])
            output.write(separator + json.dumps({"file": file.name} | entry))
            separator = ",\n"
        output.write(f'\n], "detection_categories": {json.dumps(catalogue.categories.names)}, ')
        output.write(f'"classification_categories": {json.dumps(catalogue.class_names())}}}\n')
    replaced.report(
        "photos or videos whose names now belong to others, since this format has one entry a name",
        "--to csv and --to camtrap-dp keep them. If you have their files, put them in a folder of "
        "their own, and run on that too.",
    )


class _Numbering:
    """A name's number depends on that name alone.

    Timelapse merges each import with the last, and mixes up names whose numbers have changed. No
    order would do, since cards, bundles and people's labels each bring other names.
    """

    def __init__(self, fixed: tuple[str, ...] = ()) -> None:
        self.names = {str(number): name for number, name in enumerate(fixed, 1)}
        self._numbers = {name: number for number, name in self.names.items()}

    def __getitem__(self, name: str) -> str:
        if name not in self._numbers:
            number = _FIRST_NUMBER + text_hash(name) % _NUMBERS
            while str(number) in self.names:
                number += 1
            self._numbers[name], self.names[str(number)] = str(number), name
        return self._numbers[name]


class _Catalogue:
    def __init__(self, archive: Archive) -> None:
        self.categories, self._classes = _Numbering(_CONVENTIONAL), _Numbering()
        self._archive = archive

    def entry(self, frames: list[ObservedFrame]) -> Fields:
        first = frames[0].result
        # The format's validator wants a rate for every video, even one that failed to open.
        rate = {} if first.frame is None else {"frame_rate": first.frame_rate or 0.0}
        if all(frame.result.status == "error" for frame in frames):
            return rate | {"failure": first.error or "error", "detections": None}
        mark = _HUMAN if all(frame.human for frame in frames) else {}
        if first.frame is None:
            return {"detections": self._marked_boxes(frames[0])} | mark
        numbers = list(_frame_numbers(frames))
        boxes = [
            box | {"frame_number": number}
            for frame, number in zip(frames, numbers, strict=True)
            for box in self._marked_boxes(frame)
        ]
        return rate | {"frames_processed": numbers, "detections": boxes} | mark

    def class_names(self) -> dict[str, str]:
        taken = {label_key(name) for name in (*self.categories.names.values(), NEEDS_REVIEW)}
        return {"0": NEEDS_REVIEW} | {
            number: f"{name} (class)" if label_key(name) in taken else name
            for number, name in self._classes.names.items()
        }

    def _marked_boxes(self, row: ObservedFrame) -> list[Fields]:
        if row.result.status == "error":  # As a failure, a video would lose its readable frames.
            return [self._frame_in_doubt()]
        return [box | _HUMAN if row.human else box for box in self._boxes(row)]

    def _boxes(self, row: ObservedFrame) -> list[Fields]:
        whole, doubted = row.whole, row.whole.status == "review"
        if row.boxes is None:
            shown = [whole] if doubted or not names_empty(whole.label) else []
            return [self._whole_frame(one, row) for one in (*shown, *row.others)]
        boxes = [self._found(box, row) for box in row.boxes]
        if doubted and not any(box.status == "review" for box in row.boxes):
            boxes.insert(0, self._frame_in_doubt())
        return boxes

    def _whole_frame(self, whole: Observation, row: ObservedFrame) -> Fields:
        """Its confidence is that something of its category is there, whatever the species."""
        guesses = whole.top_labels or ((Guess(whole.label, 1.0),) if whole.label else ())
        kinds = [(self._kind(g.label), g.confidence) for g in guesses if not names_empty(g.label)]
        kind = kinds[0][0] if kinds else ANIMAL
        confidence = sum(share for own, share in kinds if own == kind) if guesses else 1.0
        found = Guess(kind, min(1.0, round(confidence, 6)))
        return self._box(found, row.shares(whole), whole, guesses)

    def _found(self, box: Observation, row: ObservedFrame) -> Fields:
        label, xywh = box.label or "", row.shares(box)
        if box.confidence is None:
            return self._drawn(box, xywh)
        if box.detector is None:
            return self._box(Guess(label, box.confidence), xywh, box, ())
        kind = self._kind(label) if label_key(box.detector.label) == ANIMAL else box.detector.label
        return self._box(Guess(kind, box.detector.confidence), xywh, box, box.top_labels)

    def _drawn(self, box: Observation, xywh: list[float]) -> Fields:
        """Behind a classifier, a person's label is a class too, unless only the detector has it."""
        classified, categories, classes = self._pair_names
        label = box.label or ""
        key = label_key(label)
        if not classified or key in _CONVENTIONAL or (key in categories and key not in classes):
            return self._box(Guess(label, 1.0), xywh, box, ())
        kinds = (n for n, _ in classified.most_common() if label_key(n) not in _CONVENTIONAL[1:])
        kind = next(kinds, ANIMAL) if self._kind(label) == ANIMAL else self._kind(label)
        return self._box(Guess(kind, 1.0), xywh, box, (Guess(label, 1.0),))

    @cached_property
    def _pair_names(self) -> tuple[Counter[str], set[str], set[str]]:
        """The categories of the boxes that a classifier labelled; all categories; its classes."""
        classified: Counter[str] = Counter()
        categories: set[str] = set()
        classes: set[str] = set()
        for box in (box for photo in self._archive for box in photo.result.detections or ()):
            categories.add((box.detector or box).label)
            classes.update(guess.label for guess in box.top_labels)
            if box.detector:
                classified[box.detector.label] += 1
        return classified, set(map(label_key, categories)), set(map(label_key, classes))

    def _kind(self, label: str) -> str:
        if self._archive.people.are_among([label]):
            return PERSON
        return VEHICLE if category_named(label) == VEHICLE else ANIMAL

    def _frame_in_doubt(self) -> Fields:
        nothing_found = Guess(_WHOLE_FRAME, 0.0)
        return self._box(nothing_found, [0.0, 0.0, 1.0, 1.0], Observation(None, "review"), ())

    def _box(
        self, kind: Guess, xywh: list[float], seen: Observation, guesses: tuple[Guess, ...]
    ) -> Fields:
        name = label_key(kind.label) if label_key(kind.label) in _CONVENTIONAL else kind.label
        box = {
            "category": self.categories[f"{name} (box)" if name == NEEDS_REVIEW else name],
            "conf": max(_LEAST_CONFIDENCE, float(kind.confidence)),
            "bbox": xywh,
        }
        if name in _CONVENTIONAL and [label_key(guess.label) for guess in guesses] == [name]:
            guesses = ()  # The category says it all.
        most = _SUREST_GUESS if seen.status == "review" else 1.0
        ranked = [[self._classes[g.label], min(most, float(g.confidence))] for g in guesses]
        if seen.status == "review":
            ranked.insert(0, _REVIEW)
        return box | ({"classifications": ranked} if ranked else {})


def _frame_numbers(frames: list[ObservedFrame]) -> Iterator[int]:
    """Timelapse seeks to `frame_number / frame_rate`, so frames that the camera skipped count."""
    skipped, last = 0, -1
    for result in (frame.result for frame in frames):
        own = result.frame or 0
        if result.frame_time_s is not None and result.frame_rate:
            skipped = round(result.frame_time_s * result.frame_rate) - own
        last = max(last + 1, own + skipped)
        yield last
