"""Choosing which visits to show: those that match a filter, a group at a time."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from ood_edge.calibrate.review.frames import Frames
from ood_edge.calibrate.review.names import Names
from ood_edge.runtime.results.appearance import SKETCH_WIDTH

MAX_GROUP = 20
"""Visits. A person must be able to see all that a key labels."""
MAX_FRAMES = 1000
"""A group of long visits has fewer, so that it comes as quickly. One visit is never cut."""
MIN_COSINE, MIN_ANIMAL_COSINE = 0.7, 0.8
"""Between a group's first visit and each other one. `docs/reviewing.md` has their origin."""

_BLANK, _BY_LOOKS = -1, -2


class Filter(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A visit matches each field if one of its frames does."""

    status: Literal["waiting", "accepted", "labelled", "unsure", "error", "all", "audit"] = (
        "waiting"
    )
    """`audit` gives the audit's frames in their order, whatever the other fields say."""
    species: str | None = None
    """A person's label, or else the model's."""
    camera: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    order: Literal["looks", "time"] = "looks"
    by_frame: bool = False
    """Take each frame as a visit of its own."""


class Visits:
    """The frames in their visits. Arrays have an entry a visit, and `of_frame` one a frame."""

    def __init__(self, frames: Frames, names: Names, *, by_frame: bool) -> None:
        self._frames, self._names, self._by_frame = frames, names, by_frame
        self.of_frame = np.arange(len(frames)) if by_frame else frames.visit
        self._doubted = frames.doubted if by_frame else frames.visit_doubted
        self._order = self.of_frame.argsort(kind="stable")
        self._starts = np.flatnonzero(np.diff(self.of_frame[self._order], prepend=-1))
        self._ends = np.append(self._starts[1:], len(frames))
        self._first = self._order[self._starts]
        self._modelled_blank = names.blank(by_model=True)

    def __len__(self) -> int:
        return len(self._starts)

    def members(self, visit: int) -> list[int]:
        return self._order[self._starts[visit] : self._ends[visit]].tolist()

    def waiting(self) -> np.ndarray:
        return self._any((self._doubted & ~self._names.labelled) | self._unanswered())

    def _unanswered(self) -> np.ndarray:
        """Taken alone, a frame waits if its visit's species may not be true of it."""
        return self._names.unseen & self._by_frame

    def done(self) -> np.ndarray:
        return self._any(self._doubted) & ~self.waiting()

    def matching(self, wanted: Filter) -> np.ndarray:
        frames = self._frames
        matches = self._with_status(wanted.status)
        if wanted.species is not None:
            matches &= self._any(self._names.saying(wanted.species))
        if wanted.camera is not None:
            cameras = np.array([camera == wanted.camera for camera in frames.cameras], bool)
            matches &= self._any(cameras[frames.camera])
        if wanted.first_day or wanted.last_day:
            days = frames.times.astype("U10")
            first, last = str(wanted.first_day or date.min), str(wanted.last_day or date.max)
            matches &= self._any((days >= first) & (days <= last))
        return matches

    def group(
        self, wanted: Filter, seen: Sequence[int], min_cosine: float | None = None
    ) -> list[int]:
        """The next group, of visits that are not among those `seen`."""
        is_free = self.matching(wanted)
        is_free[list(seen)] = False
        if not is_free.any():
            return []
        if wanted.order == "time":
            return self._first_few(self._in_time[is_free[self._in_time]])
        free = self._in_rank[is_free[self._in_rank]]
        kinds, bundles = self._kinds(), self._frames.bundle[self._first]
        seed = free[0]  # One bundle's sketches mean nothing to another's.
        others = free[1:][(kinds[free[1:]] == kinds[seed]) & (bundles[free[1:]] == bundles[seed])]
        cosines = (self._vectors @ self._vectors[seed])[others]
        if kinds[seed] == _BY_LOOKS:
            if min_cosine is None:
                model = list(self._frames.models.values())[bundles[seed]]
                min_cosine = MIN_ANIMAL_COSINE if model.finds_animals else MIN_COSINE
            others, cosines = others[cosines >= min_cosine], cosines[cosines >= min_cosine]
        return self._first_few(np.append(seed, others[np.argsort(-cosines, kind="stable")]))

    def _first_few(self, visits: np.ndarray) -> list[int]:
        frames = np.cumsum((self._ends - self._starts)[visits[:MAX_GROUP]])
        return visits[: max(1, np.count_nonzero(frames <= MAX_FRAMES))].tolist()

    def _with_status(self, status: str) -> np.ndarray:
        frames, names = self._frames, self._names
        if status == "waiting":
            return self.waiting()
        if status == "accepted":
            return self._any(~names.labelled & ~frames.failed) & ~self.waiting()
        having = {"labelled": names.labelled, "unsure": names.unsure, "error": frames.failed}
        return self._any(having[status]) if status in having else np.ones(len(self), bool)

    def _kinds(self) -> np.ndarray:
        """Only visits of one kind share a group: empty, to be sorted by looks, or of one class."""
        blank = np.where(self._unanswered(), self._modelled_blank, self._names.blank())
        said = np.where(blank, _BLANK, self._names.said)
        kinds = np.maximum.reduceat(said[self._order], self._starts)
        return np.where((kinds != _BLANK) & self.waiting() & self._has_looks, _BY_LOOKS, kinds)

    def _any(self, frames: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self), bool)
        found[self.of_frame[frames]] = True
        return found

    @cached_property
    def _in_rank(self) -> np.ndarray:
        return np.minimum.reduceat(self._frames.rank[self._order], self._starts).argsort()

    @cached_property
    def _in_time(self) -> np.ndarray:
        """Camera by camera."""
        frames = self._frames
        cameras = np.argsort(frames.cameras).argsort()[frames.camera[self._first]]
        return np.lexsort((frames.times[self._first], cameras))

    @cached_property
    def _has_looks(self) -> np.ndarray:
        return np.count_nonzero(self._vectors, axis=1) > 0

    @cached_property
    def _vectors(self) -> np.ndarray:
        """The mean looks of each visit's animal, or of its scene if it has none."""
        frames, blank = self._frames, self._modelled_blank
        counts = ~(blank & self._any(~blank)[self.of_frame])
        counts &= frames.bundle == frames.bundle[self._first][self.of_frame]
        counts &= frames.sketches.any(axis=1)
        vectors = np.zeros((len(self), SKETCH_WIDTH), np.float32)
        left = self._order[counts[self._order]]
        while len(left):  # One frame of each visit at a time is far quicker than `reduceat`.
            is_first = np.diff(self.of_frame[left], prepend=-1) != 0
            taken, left = left[is_first], left[~is_first]
            vectors[self.of_frame[taken]] += _unit(frames.sketches[taken].astype(np.float32))
        return _unit(vectors)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None].clip(1e-12)
    return vectors
