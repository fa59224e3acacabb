"""A folder whose files are scored as they arrive, once each is complete.

It is polled, since network shares send no events and an event does not say that a file is whole.
A new or changed file is *queued*, then *open* while it is read until it is whole, then *recent*.
"""

import errno
import os
import stat
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ood_edge.runtime.media.files import UNLISTED, Drive, SourceFile, is_clutter
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.images import UNREADABLE_SUFFIXES
from ood_edge.runtime.media.video import MEDIA_SUFFIXES, is_video
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.run.sources.arrivals import OVERWRITTEN, REMOVED, Arrival, Version, missed
from ood_edge.runtime.run.sources.feeds import LANE_LENGTH, REMIND_EVERY_S, Lane

POLL_S = 0.02

_REST_FACTOR = 20
"""Looking at every file again, for those overwritten in place, takes a twentieth of the time."""
_RECENT_NAMES, _RECENT_BYTES = 32, 64 * 2**20
"""The names that were last taken are looked at in every poll, since cameras reuse them."""
_MOST_OPEN = 64
_MOST_IN_HAND = 4 * LANE_LENGTH
_MOST_BYTES = 256 * 2**20
"""Of files that were read and are not yet scored. Names that are used again get twice this."""
_MOST_OLD = 10_000
_UNWANTED = 0
"""The stamp of a file that is no image or video."""


@dataclass
class _Folder:
    real_path: str
    changed_ns: int | None = None
    stamps: dict[str, int] = field(default_factory=dict)
    """What each name looked like when it was last seen."""


class Watcher:
    """It never waits for the scorer, so that it sees each picture that is written to one name."""

    def __init__(self, root: str, fps: float | None, timeout_s: float, skipped: Counter[str]):
        self._root, self._fps, self._timeout_s, self._skipped = root, fps, timeout_s, skipped
        self._drive, self._gone = Drive(root), LastingFault()
        self._unlisted: dict[str, float] = {}
        self._videos: deque[Iterator[Frame]] = deque()
        self._in_hand: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        """The size of each file that has gone to the lane, until its bytes are freed."""
        self._forget()

    def _forget(self) -> None:
        self._folders: dict[str, _Folder] = {}
        self._real_paths: set[str] = set()
        self._queued: OrderedDict[str, Arrival] = OrderedDict()
        self._open: dict[str, Arrival] = {}
        self._recent: OrderedDict[str, Version] = OrderedDict()
        self._vanished: list[Arrival] = []
        self._old: dict[int, None] = {}
        """Under triggers: files that must not pass for a new part's if they are moved."""
        self._most_old = 0

    def read(self, lane: Lane) -> None:
        scan_due = thorough_due = 0.0
        while not lane.stopping.is_set():
            lane.pulse()
            if not self._is_there(lane):
                lane.stopping.wait(POLL_S)
                continue
            if lane.taker and not self._folders:
                self._pass_over_old_files(lane)
            self._look_at_recent_names()
            if (started := time.monotonic()) >= scan_due or self._vanished:
                is_thorough = started >= thorough_due
                self._scan(lane, is_thorough)
                spent_s = time.monotonic() - started
                scan_due = started + max(POLL_S, 4 * spent_s)
                if is_thorough:
                    thorough_due = started + _REST_FACTOR * spent_s
                self._report_vanished(lane)
            self._deliver(lane)
            if lane.has_room:
                lane.stopping.wait(POLL_S)
            else:
                lane.wait_for_room(POLL_S)

    def _pass_over_old_files(self, lane: Lane) -> None:
        """What is there now came before any trigger."""
        self._scan(lane, is_thorough=True)
        self._old = dict.fromkeys(_identity(a.version.status) for a in self._queued.values())
        self._most_old = len(self._old) + _MOST_OLD
        self._queued.clear()
        lane.hear()

    def _is_there(self, lane: Lane) -> bool:
        if not self._drive.is_there():
            fault = "the folder is gone; plug its card or drive back in"
            self._gone.begin("%s: %s. Waiting for it.", self._root, fault)
            lane.fail(fault)
            self._forget()
            return False
        if self._gone.is_on:
            self._gone.end("%s is back.", self._root)
            lane.hear()
        return True

    def _look_at_recent_names(self) -> None:
        for path, version in self._recent.items():
            if (status := _status(path)) and version.differs_from(status):
                self._note(path, status)

    def _scan(self, lane: Lane, is_thorough: bool) -> None:
        self._enter(self._root)
        pending = list(self._folders)
        while pending:
            lane.pulse()
            path = pending.pop()
            folder = self._folders[path]
            try:
                changed_ns = os.stat(path).st_mtime_ns
                if is_thorough or changed_ns != folder.changed_ns:
                    pending += self._list(path, folder, is_thorough)
                    folder.changed_ns = changed_ns
                    self._unlisted.pop(path, None)
            except (FileNotFoundError, NotADirectoryError):
                self._real_paths.discard(self._folders.pop(path).real_path)
            except OSError as error:
                if time.monotonic() > self._unlisted.get(path, 0):
                    self._unlisted[path] = time.monotonic() + REMIND_EVERY_S
                    lane.report(f"{UNLISTED} {path}: {error.strerror}")

    def _enter(self, path: str) -> bool:
        """Start watching a folder, unless some link already leads to it."""
        if path in self._folders or (real := os.path.realpath(path)) in self._real_paths:
            return False
        self._folders[path] = _Folder(real)
        self._real_paths.add(real)
        return True

    def _list(self, path: str, folder: _Folder, is_thorough: bool) -> list[str]:
        """Note new and changed files, and return the new folders."""
        names, stamps, entered = set(os.listdir(path)), folder.stamps, []
        failure: OSError | None = None
        for name in stamps.keys() - names:
            del stamps[name]
        for name in sorted(names if is_thorough else names - stamps.keys()):
            file, suffix = os.path.join(path, name), os.path.splitext(name)[1].lower()
            if is_clutter(name) or stamps.get(name) == _UNWANTED:
                continue
            try:
                status = os.stat(file)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ELOOP):  # A bad link is harmless.
                    failure = error
                continue
            if stat.S_ISDIR(status.st_mode):
                if self._enter(file):
                    entered.append(file)
            elif suffix not in MEDIA_SUFFIXES and suffix not in UNREADABLE_SUFFIXES:
                stamps[name] = _UNWANTED
                self._skipped[suffix or "no extension"] += 1
            elif stamps.get(name) != (stamp := _stamp(status)):
                stamps[name] = stamp
                self._note(file, status)
        if failure:
            raise failure
        return entered

    def _note(self, path: str, status: os.stat_result) -> None:
        if (
            path not in self._queued
            and path not in self._open
            and _identity(status) not in self._old
        ):
            earlier = self._recent.get(path)
            arrival = Arrival(SourceFile(path, self._root), status, earlier)
            if earlier:  # A name that is used again may not hold this picture for long.
                self._open[path] = arrival
            else:
                self._queued[path] = arrival

    def _deliver(self, lane: Lane) -> None:
        for arrival in list(self._open.values()):
            self._poll(arrival, lane)
        while self._queued and lane.has_room and len(self._open) < _MOST_OPEN:
            if len(self._videos) >= _MOST_OPEN or self._bytes_held > _MOST_BYTES:
                break
            path, arrival = self._queued.popitem(last=False)
            self._open[path] = arrival
            self._poll(arrival, lane)
        while self._videos and lane.has_room and not lane.stopping.is_set():
            if (frame := next(self._videos[0], None)) is None:
                self._videos.popleft()
            else:
                lane.add(frame)

    @property
    def _bytes_in_hand(self) -> int:
        return sum(self._in_hand.values())

    @property
    def _bytes_held(self) -> int:
        return self._bytes_in_hand + sum(len(a.version.content or b"") for a in self._open.values())

    def _poll(self, arrival: Arrival, lane: Lane) -> None:
        path = arrival.file.path
        if (status := _status(path)) is None:
            self._vanished.append(self._open.pop(path))
            return
        is_crowded = len(lane.items) >= _MOST_IN_HAND or self._bytes_in_hand > 2 * _MOST_BYTES
        if is_crowded and not arrival.version.differs_from(status):
            return
        frames = arrival.poll(status, self._fps, self._timeout_s)
        if is_video(path) and arrival.is_done:
            self._videos.append(iter(frames))
        else:
            for frame in frames:
                if frame.image:  # It holds the file's bytes for as long as anyone holds it.
                    self._in_hand[frame.image] = status.st_size
                lane.add(missed(arrival.file, OVERWRITTEN) if is_crowded else frame)
        if arrival.is_done:
            self._remember(self._open.pop(path), status)

    def _remember(self, arrival: Arrival, status: os.stat_result) -> None:
        path = arrival.file.path
        parent, name = os.path.split(path)
        if folder := self._folders.get(parent) or self._folders.get(parent + os.sep):
            folder.stamps[name] = _stamp(status)
        self._old[_identity(status)] = None
        if len(self._old) > self._most_old:
            del self._old[next(iter(self._old))]
        self._recent[path] = arrival.version
        self._recent.move_to_end(path)
        if len(self._recent) > _RECENT_NAMES:
            self._recent.popitem(last=False)
        room = _RECENT_BYTES  # The oldest give up their bytes first.
        for other, version in reversed(list(self._recent.items())):
            room -= len(version.content or b"")
            if room < 0 and version.content:
                self._recent[other] = Version(version.status)

    def _report_vanished(self, lane: Lane) -> None:
        """A file that was only renamed has turned up again by now, with its size and time."""
        if self._vanished and self._drive.is_there():
            present = {_size_and_time(a) for a in (*self._queued.values(), *self._open.values())}
            for arrival in self._vanished:
                if _size_and_time(arrival) not in present:
                    lane.add(arrival.last_frame(REMOVED))
        self._vanished.clear()


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _size_and_time(arrival: Arrival) -> tuple[int, int]:
    return arrival.version.status.st_size, arrival.version.status.st_mtime_ns


def _identity(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns))


def _stamp(status: os.stat_result) -> int:
    """It also changes with the permissions, which may make a file readable."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns)) or 1
