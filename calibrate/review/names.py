"""What each frame is now said to show, and how each class is spelt."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from ood_edge.calibrate.data.samples import label_key, loose_key
from ood_edge.calibrate.review.frames import Frames
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import Label, OtherSpecies
from ood_edge.runtime.results.categories import EMPTY, names_empty

MAX_NAME = 100


class Names:
    """A person's word on each frame where there is one, else the model's.

    Attributes:
        said: for each frame, the number of its set of names.
        labelled, unsure: whether a person has looked at it, and whether they could not tell.
        unseen: whether its label is only its visit's, and the model found no animal in it.
    """

    def __init__(self, frames: Frames, labels: dict[str, Label]) -> None:
        self._frames = frames
        self._sets: dict[tuple[str, ...], int] = {}
        self._by_model = np.array([self._number(names) for names in frames.said], np.int64)
        self.said = self._by_model.copy()
        self.labelled, self.unsure, self.unseen = np.zeros((3, len(frames)), bool)
        self._ids: dict[int, list[str]] = {}
        for identifier, number in frames.numbers.items():
            if identifier != frames.ids[number]:
                self._ids.setdefault(number, [frames.ids[number]]).append(identifier)
        self.update(labels, labels)

    def update(self, identifiers: Iterable[str], labels: dict[str, Label]) -> None:
        """Take in a change to the labels of these frames."""
        frames = self._frames
        for number in map(frames.numbers.get, identifiers):
            if number is None or frames.failed[number]:
                continue
            own = self._ids.get(number) or [frames.ids[number]]
            label = next(filter(None, map(labels.get, own)), None)
            self.labelled[number] = label is not None
            self.unsure[number] = label is not None and not label.decided
            self.unseen[number] = label is not None and label.unseen
            self.said[number] = self._number(names_in(label)) if label else self._by_model[number]
        self.by_people = self._count(self.labelled)
        """The frames that people gave each name."""
        self.classes = list(dict.fromkeys([*frames.classes, *self.by_people]))
        """The models' classes, then people's."""

    def in_use(self) -> list[str]:
        return sorted(self._count(~self._frames.failed), key=label_key)

    def saying(self, name: str) -> np.ndarray:
        return np.array([name in names for names in self._sets], bool)[self.said]

    def blank(self, *, by_model: bool = False) -> np.ndarray:
        """Whether each frame is said to be empty. Having no box is not that."""
        empty = [bool(names) and all(map(names_empty, names)) for names in self._sets]
        return np.array(empty, bool)[self._by_model if by_model else self.said]

    def _number(self, names: tuple[str, ...]) -> int:
        return self._sets.setdefault(names, len(self._sets))

    def _count(self, frames: np.ndarray) -> Counter[str]:
        counts: Counter[str] = Counter()
        sizes = np.bincount(self.said[frames], minlength=len(self._sets)).tolist()
        for names, size in zip(self._sets, sizes, strict=True):
            if size:
                counts.update(dict.fromkeys(names, size))
        return counts


class Spelling:
    """`Striped skunk` is the class `striped_skunk`, if there is one."""

    def __init__(self, classes: Iterable[str]) -> None:
        self._classes = list(classes)
        self._known = {loose_key(name): name for name in reversed(self._classes)}

    def __call__(self, typed: str) -> str:
        if typed in self._classes:
            return typed
        name = " ".join(typed.split())
        unprintable = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
        if unprintable or not 0 < len(name) <= MAX_NAME:
            raise OodEdgeError(f"A class needs a name of 1 to {MAX_NAME} printable characters.")
        return self._known.setdefault(loose_key(name), name)


def names_in(label: Label) -> tuple[str, ...]:
    if label.boxes is not None:
        return tuple(sorted({box.label for box in label.boxes})) or (EMPTY,)
    return (label.label, *(other.label for other in label.others)) if label.label else ()


def renamed(label: Label, old: str, new: str) -> Label:
    """Where one visit had both names, their counts are added."""
    if label.boxes is not None:
        boxes = (replace(box, label=new) if box.label == old else box for box in label.boxes)
        return replace(label, boxes=tuple(boxes))
    counts: dict[str, int | None] = {}
    for species in (OtherSpecies(label.label or "", label.count), *label.others):
        name = new if species.label == old else species.label
        counts[name] = (counts.get(name) or 0) + (species.count or 0) or None
    first, *others = [OtherSpecies(*one) for one in counts.items() if not names_empty(one[0])] or [
        OtherSpecies(new)
    ]
    return replace(label, label=first.label, count=first.count, others=tuple(others))
