"""A visit, a person's answer about it, and the labels that this gives its frames."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from ood_edge.calibrate.data.formats.boxes import MAX_BOXES_A_FRAME
from ood_edge.calibrate.review.frames import Model
from ood_edge.calibrate.review.names import Spelling
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import Label, LabelledBox, OtherSpecies
from ood_edge.runtime.results.categories import PERSON, VEHICLE, names_empty
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import short_hash

MAX_COUNT = 99_999
MAX_OTHERS = 9


class Answer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With neither `label` nor `boxes`, it says "cannot tell"."""

    label: str | None = None
    count: int | None = None
    others: tuple[OtherSpecies, ...] = ()
    boxes: tuple[LabelledBox, ...] | None = None
    version: str | None = None
    """The visit's `version` as it was seen. The answer is refused if that has changed."""


class ShownFrame(NamedTuple):
    result: Result
    label: Label | None


@dataclass(frozen=True)
class Visit:
    """An event's frames, in the order in which they were taken; or one frame."""

    id: str
    frames: list[ShownFrame]
    model: Model
    waits: bool

    @property
    def version(self) -> str:
        return version_of(self.frames)

    @property
    def label(self) -> Label | None:
        """What a person said of the visit as a whole."""
        return next((frame.label for frame in self.reached if frame.label), None)

    @property
    def reached(self) -> list[ShownFrame]:
        """The frames that hold the label for the visit.

        Those that were labelled alone are passed over. If all were, the empty ones still are.
        """
        return (
            [one for one in self.frames if not (one.label and one.label.alone)]
            or [one for one in self.frames if not (one.label and names_empty(one.label.label))]
            or self.frames
        )


def version_of(frames: list[ShownFrame]) -> str:
    return short_hash([[row.id, repr(label)] for row, label in frames])


def labels_for(visit: Visit, answer: Answer, now: str, spell: Spelling) -> dict[str, Label]:
    """Raises `OodEdgeError` for an answer that does not suit the visit."""
    first = visit.frames[0].result
    if first.status == "error":
        raise OodEdgeError("A file that could not be read takes no label.")
    if answer.version not in (None, visit.version):
        raise OodEdgeError(
            "Another tab has changed this since you opened it, so nothing was saved. "
            "Look at it as it is now, and label it again if it is wrong."
        )
    if (answer.label if visit.model.boxed else answer.boxes) is not None:
        raise OodEdgeError("A detector's frame takes boxes, and a classifier's takes a label.")
    if answer.boxes is not None:
        orientation = first.file.orientation if first.file else None
        return {first.id: Label(now, None, _boxes(answer.boxes, first, spell), orientation)}
    label = _label(answer, now, spell)
    if len(visit.frames) == 1:
        return {first.id: label}
    labels = {
        row.id: replace(label, unseen=_shows_none(row, label.label)) for row, _ in visit.reached
    }
    return labels | _for_frames_named_alone(visit, label)


def _for_frames_named_alone(visit: Visit, label: Label) -> dict[str, Label]:
    """They follow their visit, or one animal would be recorded as two species."""
    named = {row.id: own for row, own in visit.frames if own and own.alone and _has_species(own)}
    if not _has_species(label):
        # A person may name the one frame that shows an animal, and then call the rest empty.
        former = visit.label and visit.label.label
        return {key: label for key, own in named.items() if own.label == former}
    reached = {row.id for row, _ in visit.reached}
    return {
        key: replace(label if key in reached else _one_species(label, own), alone=True)
        for key, own in named.items()
    }


def _one_species(label: Label, own: Label) -> Label:
    """The frame's own species if its visit's `label` has it, and else the visit's first."""
    species = next((other for other in label.others if other.label == own.label), label)
    return Label(label.labelled_at, species.label, count=species.count or own.count)


def _has_species(label: Label) -> bool:
    return label.label is not None and not names_empty(label.label)


def _label(answer: Answer, now: str, spell: Spelling) -> Label:
    name = None if answer.label is None else spell(answer.label)
    others = tuple(replace(other, label=spell(other.label)) for other in answer.others)
    if (name is None or names_empty(name)) and (others or answer.count is not None):
        raise OodEdgeError("Only a visit with an animal takes a count or a second species.")
    names = {name, *(other.label for other in others if not names_empty(other.label))}
    if len(names) <= len(others) or len(others) > MAX_OTHERS:
        raise OodEdgeError(f"Name each species once, and at most {MAX_OTHERS + 1} in a visit.")
    counts = (answer.count, *(other.count for other in others))
    if not all(count is None or 1 <= count <= MAX_COUNT for count in counts):
        raise OodEdgeError(f"A count is a whole number from 1 to {MAX_COUNT}.")
    return Label(now, name, count=answer.count, others=others)


def _shows_none(row: Result, name: str | None) -> bool:
    """Whether the model saw no animal in a frame of a visit that had `name`."""
    if name in (None, row.label) or names_empty(name):
        return False
    return names_empty(row.label) or (bool(row.detections) and row.label in (PERSON, VEHICLE))


def _boxes(boxes: tuple[LabelledBox, ...], row: Result, spell: Spelling) -> tuple[LabelledBox, ...]:
    if len(boxes) > MAX_BOXES_A_FRAME:
        raise OodEdgeError(f"A frame takes at most {MAX_BOXES_A_FRAME} boxes. Delete some.")
    return tuple(LabelledBox(_place(box.xyxy_px, row), spell(box.label)) for box in boxes)


def _place(xyxy_px: tuple[float, ...], row: Result) -> tuple[float, float, float, float]:
    sides = (row.width or 0, row.height or 0) * 2
    left, top, right, bottom = np.clip(xyxy_px, 0, sides).round(2).tolist()
    if not (left < right and top < bottom):
        raise OodEdgeError("A box has no area inside the frame. Delete it, and draw it again.")
    return left, top, right, bottom
