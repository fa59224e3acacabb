"""Which rows make each event. Only a few numbers a row are held in memory."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

import numpy as np

from ood_edge.calibrate.conversion.clocks import time_of
from ood_edge.calibrate.conversion.paths import camera_of
from ood_edge.runtime.media.files import camera_order
from ood_edge.runtime.results.events import EVENT_GAP, CameraEvents
from ood_edge.runtime.results.hash_index import text_hash
from ood_edge.runtime.results.history import path_of
from ood_edge.runtime.results.photos import Photo
from ood_edge.runtime.results.row import Result

_TICK = timedelta(microseconds=1)
_UNTIMED = 2**62
_FAILED, _FOLLOWS, _MARKED = 1, 2, 4
"""A frame that *follows* is not the first of its video."""


class Grouping:
    """An event's *leader* is its first frame that was scored, or its first if none was.

    Args:
        files: each file's frames, in order.
        row_count: the length of their `History`.
        gap: regroup with this idle time. None keeps the events that `run` gave.
        marks: whether a photo marks its whole file, and each event that has a part of that.

    Attributes:
        leaders, is_marked: by a row's index, its leader's index; and whether its event is marked.
    """

    def __init__(
        self,
        files: Iterable[list[Photo]],
        row_count: int,
        gap: timedelta | None,
        marks: Callable[[Photo], bool],
    ) -> None:
        table = _Table(files, marks)
        if gap is not None:
            table.regroup(gap)
        table.place_failures(EVENT_GAP if gap is None else gap)
        leaders = table.leaders()
        order = np.lexsort((table.times, leaders, table.times[leaders], table.cameras[leaders]))
        self._rows = table.rows[order]
        self.leaders = np.zeros(row_count, np.int32)
        self.leaders[table.rows] = table.rows[leaders]
        marked = self.leaders[table.rows[table.flags & _MARKED > 0]]
        self.is_marked = np.isin(self.leaders, marked)

    def __iter__(self) -> Iterator[np.ndarray]:
        """The indices of each event's rows. Events go by camera, and they and the rows by time."""
        start, leaders = 0, self.leaders[self._rows]
        for end in np.flatnonzero(np.diff(leaders, append=-1)) + 1:
            yield self._rows[start:end]
            start = int(end)


class _Table:
    """One entry a frame in each array. Frames of one event have the same `events`."""

    def __init__(self, files: Iterable[list[Photo]], marks: Callable[[Photo], bool]) -> None:
        rows, cameras, flags = array("i"), array("i"), array("b")
        times, events, names = array("q"), array("q"), array("q")
        numbers: dict[str, int] = {}
        for frames in files:
            shared = _MARKED if any(map(marks, frames)) else 0
            name = _name_key(frames[0].result)
            for photo in frames:
                result, time = photo.result, time_of(photo.result)
                rows.append(photo.index)
                cameras.append(numbers.setdefault(camera_of(result), len(numbers)))
                flags.append(shared | (_FAILED if result.status == "error" else 0))
                times.append(_UNTIMED if time is None else (time - datetime.min) // _TICK)
                events.append(text_hash(result.event or result.id))
                names.append(name)
                shared |= _FOLLOWS
        self._camera_names = sorted(numbers)
        ranks = np.argsort([numbers[camera] for camera in self._camera_names]).astype(np.int32)
        self.rows, self.cameras = np.asarray(rows), ranks[np.asarray(cameras)]
        self.times, self.events = np.asarray(times), np.asarray(events)
        self.flags, self._names = np.asarray(flags), np.asarray(names)
        self._failed = self.flags & _FAILED > 0

    def regroup(self, gap: timedelta) -> None:
        """A frame with no time keeps its event: its video, or itself."""
        camera, recent = -1, CameraEvents("")
        for frame in self._by_time(~self._failed):
            if self.cameras[frame] != camera:
                camera = self.cameras[frame]
                recent = CameraEvents(self._camera_names[camera], gap)
            time = datetime.min + int(self.times[frame]) * _TICK
            event = recent.find(time, was_filming=bool(self.flags[frame] & _FOLLOWS))
            recent.add(event, time)
            self.events[frame] = text_hash(event)

    def place_failures(self, gap: timedelta) -> None:
        """`run` gives a failure no event, but it may have held the animal of an `empty` one."""
        if not self._failed.any():
            return
        is_placed = np.zeros_like(self._failed)
        files = np.cumsum(self.flags & _FOLLOWS == 0, dtype=np.int32)
        for lost, *beside in self._neighbours(np.arange(len(files), dtype=np.int32)):
            if same_video := [one for one in beside if one >= 0 and files[one] == files[lost]]:
                self.events[lost], is_placed[lost] = self.events[same_video[0]], True

        for lost, *beside in self._neighbours(self._by_time(~is_placed)):
            apart = {
                abs(self.times[one] - self.times[lost]): one
                for one in beside
                if one >= 0 and self.cameras[one] == self.cameras[lost]
            }
            if apart and min(apart) <= gap // _TICK:
                self.events[lost], is_placed[lost] = self.events[apart[min(apart)]], True

        # With no time or camera to go by, its name must lie between those of one event's files.
        for lost, before, after in self._neighbours(self._names.argsort(kind="stable")):
            is_inside = min(before, after) >= 0 and self.events[before] == self.events[after]
            if is_inside and not is_placed[lost] and self.times[lost] == _UNTIMED:
                self.events[lost] = self.events[before]

    def leaders(self) -> np.ndarray:
        """Each frame's leader, as a place in these arrays."""
        order = np.lexsort((self.times, self._failed, self.events)).astype(np.int32)
        is_first = np.diff(self.events[order], prepend=-1) != 0
        leaders = np.empty_like(order)
        leaders[order] = order[is_first][np.cumsum(is_first, dtype=np.int32) - 1]
        return leaders

    def _by_time(self, among: np.ndarray) -> np.ndarray:
        order = np.lexsort((self.times, self.cameras))
        return order[(among & (self.times != _UNTIMED))[order]]

    def _neighbours(self, order: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """Each failure in `order`, with the scored frames before and after it, or -1 for none."""
        is_lost = self._failed[order]
        scored = np.concatenate(([-1], order[~is_lost], [-1]), dtype=np.int32)
        for earlier_failures, place in enumerate(np.flatnonzero(is_lost)):
            scored_before = place - earlier_failures
            yield order[place], scored[scored_before], scored[scored_before + 1]


def _name_key(result: Result) -> int:
    """It sorts a folder's files by the camera's count, and keeps them from those of others."""
    path = path_of(result) or ""
    return text_hash(os.path.dirname(path)) + int(camera_order(path)[0][-15:] or 0)
