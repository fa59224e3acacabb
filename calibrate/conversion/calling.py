"""The call for one event, from all its frames and what people said of them.

Every export, and whatever else needs to know what an event was, asks `call_event`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.labels import Label
from ood_edge.runtime.media.finds import category_named
from ood_edge.runtime.predictors.words import words_for_row
from ood_edge.runtime.results.categories import ANIMAL, EMPTY, PERSON, VEHICLE, names_empty
from ood_edge.runtime.results.event_calls import Answer, event_reasons, pool
from ood_edge.runtime.results.photos import Photo
from ood_edge.runtime.results.row import Detection, Guess, Result, Status

Method = Literal["human", "machine"]

_UNSOUND = frozenset({"damaged", "non_finite", "camera_changed"})
"""Reasons for which a frame's answer says nothing, however sure it is."""


@dataclass(frozen=True, slots=True)
class Species:
    """One thing that an event holds, or `empty`."""

    label: str
    count: int
    """A person's count, else the most in one frame. It is 0 for `empty`."""
    method: Method
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class EventCall:
    status: Status
    species: tuple[Species, ...]
    """What was accepted, the main one first. Under review, there is none."""
    best_guess: Species | None
    """The model's, unless a person could not tell."""
    ood_score: float | None
    method: Method


def call_event(photos: Sequence[Photo]) -> EventCall:
    """`photos` are all of one event's frames, with their labels and its failures."""
    if all(photo.result.status == "error" for photo in photos):
        return EventCall("error", (), None, None, "machine")
    unlabelled = [photo.result for photo in photos if photo.label is None]
    sound = [row for row in unlabelled if _is_sound(row)]
    labels = [photo.label for photo in photos if photo.label]
    if named := _named_by_people(photos):
        guess, score = _guess([photo.result for photo in photos])
        return EventCall("accept", (*named, *_companions(named, sound)), guess, score, "human")

    could_tell = all(label.decided for label in labels)
    if all(row.status == "error" for row in unlabelled):  # People have seen all there is to see.
        guess, score = _guess([photo.result for photo in photos])
        if could_tell and not unlabelled:
            empty = Species(labels[0].label or EMPTY, 0, "human")
            return EventCall("accept", (empty,), guess, score, "human")
        nothing_seen = Species(EMPTY, 0, "human") if could_tell else None
        return EventCall("review", (), nothing_seen, score, "human")

    guess, score = _guess(unlabelled)
    is_all_seen = could_tell and len(sound) == len(unlabelled)
    if guess is None or not sound or (names_empty(guess.label) and not is_all_seen):
        return EventCall("review", (), guess, score, "machine")
    species = (guess, *_companions([guess], sound))
    if could_tell and (limits := _shared_limits(sound)):
        is_accepted = not event_reasons(pool([_answer(row) for row in sound]), limits)
    else:
        is_accepted = _frames_agree([row for row in unlabelled if row.status != "error"], species)
    if is_accepted:
        return EventCall("accept", species, guess, score, "machine")
    return EventCall("review", (), guess, score, "machine")


def _is_sound(row: Result) -> bool:
    has_answer = row.label is not None or row.detections is not None
    return row.status != "error" and has_answer and _UNSOUND.isdisjoint(row.reasons)


def _answer(row: Result) -> Answer:
    score = math.nan if row.ood_score is None else row.ood_score
    if row.top_labels:
        return Answer(row.top_labels, score)
    if row.label is not None:
        return Answer((Guess(row.label, row.confidence or 1.0),), score)
    surest: dict[str, Guess] = {}
    for box in sorted(row.detections or (), key=lambda box: -box.confidence):
        surest.setdefault(box.label, Guess(box.label, box.confidence))
    return Answer(tuple(surest.values()) or (Guess(EMPTY, 1.0),), score)


def _guess(rows: Sequence[Result]) -> tuple[Species | None, float | None]:
    """The model's answer for `rows`, and its score. Unsound ones count only if all are."""
    answered = [row for row in rows if _is_sound(row)]
    answered = answered or [row for row in rows if row.label or row.detections]
    if not answered:
        return None, None
    answer = pool([_answer(row) for row in answered])
    score = round(answer.score, 6) if math.isfinite(answer.score) else None
    if any(row.status != "accept" and not words_for_row(row).has_labels for row in answered):
        return None, score  # The one class of a model of good parts is no guess at a stopped part.
    label, confidence = answer.guesses[0].label, answer.guesses[0].confidence
    count = 0 if names_empty(label) else _most_in_a_frame(label, answered)
    return Species(label, count, "machine", confidence), score


def _shared_limits(rows: Sequence[Result]) -> Limits | None:
    """None if the frames were judged by different calibrations, whose scores cannot be pooled."""
    limits = {row.event_limits for row in rows}
    return limits.pop() if len(limits) == 1 else None


def _frames_agree(rows: Sequence[Result], species: Iterable[Species]) -> bool:
    """The rule where no limits were calibrated for events."""
    called = [one.label for one in species]
    said = {row.label for row in rows} | {box.label for row in rows for box in row.detections or ()}
    is_called = all(
        label is None or names_empty(label) or _is_among(label, called) for label in said
    )
    return is_called and all(row.status == "accept" for row in rows)


def _companions(main: Sequence[Species], rows: Sequence[Result]) -> list[Species]:
    """What accepted boxes show beside `main`.

    One animal often gets different names in different frames, so a further species must share a
    frame with one of `main`. People and vehicles are told from animals before any is named.
    """
    known = [one.label for one in main]
    surest: dict[str, Detection] = {}
    for row in rows:
        boxes = [box for box in row.detections or () if box.status == "accept"]
        has_main = any(_is_among(box.label, known) for box in boxes)
        for box in boxes:
            is_new = not _is_among(box.label, known) and not names_empty(box.label)
            if is_new and (has_main or not _is_animal(box)):
                rival = surest.get(box.label, box)
                surest[box.label] = max(box, rival, key=lambda box: box.confidence)
    return [
        Species(label, _most_in_a_frame(label, rows), "machine", surest[label].confidence)
        for label in sorted(surest)
    ]


def _named_by_people(photos: Sequence[Photo]) -> list[Species]:
    """All that they named but `empty`, the most often named first."""
    frames: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    counted: dict[str, int] = {}
    for label in (photo.label for photo in photos if photo.label):
        for name, count in _names_in(label):
            key = label_key(name)
            frames[key] += 1
            spellings.setdefault(key, name)
            if count:
                counted[key] = max(count, counted.get(key, 0))
    rows = [p.result for p in photos if p.label is None or any(_names_in(p.label))]
    animals = [key for key in frames if category_named(key) == ANIMAL]
    return [
        Species(
            spellings[key],
            counted.get(key) or _most_in_a_frame(key, rows, is_only_animal=animals == [key]),
            "human",
        )
        for key, _ in frames.most_common()
    ]


def _names_in(label: Label) -> list[tuple[str, int | None]]:
    """With the person's count of each. To draw boxes is to count."""
    names = [(label.label, label.count), *((other.label, other.count) for other in label.others)]
    names += Counter(box.label for box in label.boxes or ()).items()
    return [(name, count) for name, count in names if name and not names_empty(name)]


def _most_in_a_frame(label: str, rows: Iterable[Result], *, is_only_animal: bool = False) -> int:
    """A frame with no boxes shows one. If `label` is the only animal, every animal's box is its."""

    def is_it(box: Detection) -> bool:
        return _is_among(box.label, [label]) or (is_only_animal and _is_animal(box))

    return max([1, *(sum(map(is_it, row.detections or ())) for row in rows)])


def _is_animal(box: Detection) -> bool:
    return category_named((box.detector or box).label) == ANIMAL


def _is_among(label: str, names: Sequence[str]) -> bool:
    """A finder's `person` or `vehicle` is also the survey's own word for one, such as `human`."""
    if label in (PERSON, VEHICLE):
        return any(category_named(name) == label for name in names)
    return label_key(label) in map(label_key, names)
