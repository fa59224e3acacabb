"""The photos as every format takes them: with clocks corrected, in events, and less any people."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from ood_edge.calibrate.conversion.calling import EventCall
from ood_edge.calibrate.conversion.clocks import Corrections, WrongClocks, time_of
from ood_edge.calibrate.conversion.grouping import Grouping
from ood_edge.calibrate.conversion.joining import call_joined
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.conversion.paths import Paths, camera_of
from ood_edge.calibrate.conversion.people import People
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.results.events import event_id
from ood_edge.runtime.results.photos import Photo, Photos


@dataclass(frozen=True)
class Event:
    id: str
    camera: str
    photos: list[Photo]
    """By time. Their rows still have the `event` that `run` gave them."""

    @cached_property
    def call(self) -> EventCall:
        return call_joined(self.photos)

    @cached_property
    def span(self) -> tuple[datetime, datetime] | None:
        times = [time for photo in self.photos if (time := time_of(photo.result))]
        return (min(times), max(times)) if times else None


@dataclass(frozen=True)
class MediaFile:
    name: str
    """From `Paths`."""
    photos: list[Photo]
    """A still's one, or a video's frames in order."""
    replaced: bool
    """The name now belongs to another picture."""

    @property
    def is_labelled(self) -> bool:
        return any(photo.label for photo in self.photos)


class Archive:
    """Each way of listing it reads the results again, so no format holds them in memory."""

    def __init__(
        self, photos: Photos, people: People, gap: timedelta | None, clocks: Path | None
    ) -> None:
        self.people, self._photos, self._gap = people, photos, gap
        self.row_count, self._corrections = len(photos.history), None
        if clocks is not None:
            self._corrections = Corrections(clocks, (photo.result for photo in photos), self.paths)
        self._is_noted = np.zeros(self.row_count, bool)
        self._wrong_clocks, self._with_people = WrongClocks(), Omissions()
        self._last_event = -1, ""

    @cached_property
    def paths(self) -> Paths:
        return Paths(self._photos)

    def __iter__(self) -> Iterator[Photo]:
        """With a new gap, each row has its new `event`."""
        for photo in self._exported(self._photos):
            if self._gap is None:
                yield photo
            else:
                regrouped = msgspec.structs.replace(photo.result, event=self.event_of(photo))
                yield replace(photo, result=regrouped)

    def files(self) -> Iterator[MediaFile]:
        """Results that have no file are left out, with a warning."""
        self.require_files()
        fileless, names_taken = Omissions(), set()
        for frames in self._photos.by_file():
            if not (photos := list(self._exported(frames))):
                continue
            first, replaced = photos[0].result, photos[0].replaced
            if (name := self.paths.name_of(first)) is None:
                fileless.add(first.source or first.id, photos[0].label is not None)
                continue
            if self.paths.has_old_name(first) and not replaced:
                present = os.path.join(self.paths.top, *name.split("/"))
                replaced = name in names_taken or self._photos.history.has_path(present)
                names_taken.add(name)
            yield MediaFile(name, photos, replaced)
        fileless.report("results that have no file", "--to csv keeps them.")

    def require_files(self) -> None:
        if not self.paths.sources:
            raise OodEdgeError(
                "These results are from streams or uploads, and this format lists files. Use "
                "--to csv."
            )

    def events(self) -> Iterator[Event]:
        """By camera and time. Every photo and every failure is in one."""
        for rows in self._grouping:
            if photos := list(self._exported(self._photos.at(rows))):
                yield Event(self.event_of(photos[0]), camera_of(photos[0].result), photos)

    def event_of(self, photo: Photo) -> str:
        """A photo that is an event by itself gives it its own id."""
        index = int(self._grouping.leaders[photo.index])
        if index != self._last_event[0]:
            others = map(self._corrected, self._photos.at([index]))
            leader = (photo if index == photo.index else next(others, photo)).result
            name, start = leader.event or leader.id, time_of(leader)
            if self._gap is not None and start and leader.status != "error":
                name = event_id(camera_of(leader), start)
            self._last_event = index, name
        return self._last_event[1]

    def is_near_people(self, photo: Photo) -> bool:
        """Whether anyone is in its event. The model will have missed them in some frames."""
        return bool(self._grouping.is_marked[photo.index])

    def report(self) -> None:
        self._with_people.report("frames of events that show people", "--people keep keeps them.")
        self._wrong_clocks.report()

    @cached_property
    def _grouping(self) -> Grouping:
        files = (list(map(self._corrected, frames)) for frames in self._photos.by_file())
        return Grouping(files, self.row_count, self._gap, self.people.are_in)

    def _corrected(self, photo: Photo) -> Photo:
        if self._corrections is None:
            return photo
        return replace(photo, result=self._corrections.apply(photo.result))

    def _exported(self, photos: Iterable[Photo]) -> Iterator[Photo]:
        for photo in map(self._corrected, photos):
            is_new = not self._is_noted[photo.index]
            self._is_noted[photo.index] = True
            if self.people.action == "omit" and self.is_near_people(photo):
                if is_new:
                    self._with_people.add(photo.result.source or photo.result.id)
                continue
            if is_new:
                self._wrong_clocks.note(photo.result)
            yield photo
