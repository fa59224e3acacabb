"""A folder whose files are scored as they arrive, once each is complete.

It is polled, since network shares send no events and an event does not say that a file is whole.
"""

import errno
import os
import stat
import time
from dataclasses import dataclass, field, replace

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.files import Drive, SourceFile, is_clutter
from ood_edge.runtime.media.frames import read_still
from ood_edge.runtime.media.images import Preprocessing, decode, read_file
from ood_edge.runtime.media.video import MEDIA_SUFFIXES, frames_of, is_video
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.run.sources.feeds import REMIND_EVERY_S, Lane

POLL_S = 0.05
SETTLE_S = 1.0
"""How long a file with no end marker must stay unchanged."""

_END_MARKERS = (b"\xff\xd9", b"IEND\xaeB`\x82")
_MARKED = (".jpg", ".jpeg", ".png")
_REST_FACTOR = 20
"""Looking at every file again, for those overwritten in place, takes a twentieth of the time."""
_UNWANTED = 0


@dataclass
class _Folder:
    real_path: str
    changed_ns: int | None = None
    stamps: dict[str, int] = field(default_factory=dict)
    """What each name looked like when it was last seen."""


@dataclass
class _Arrival:
    folder: _Folder
    stamp: int
    since: float
    rewritten: bool
    decodes: bool | None = None


class Watcher:
    def __init__(self, root: str, fps: float | None, timeout_s: float) -> None:
        self._root, self._fps, self._timeout_s = root, fps, timeout_s
        self._drive = Drive(root)
        self._folders: dict[str, _Folder] = {}
        self._real_paths: set[str] = set()
        self._arrivals: dict[str, _Arrival] = {}
        self._vanished: dict[str, int] = {}
        self._unlisted: dict[str, float] = {}
        self._gone = LastingFault()

    def read(self, lane: Lane) -> None:
        thorough_due = 0.0
        while not lane.stopping.is_set():
            lane.pulse()
            if not self._drive.is_there():
                fault = "the folder is gone; plug its card or drive back in"
                self._gone.begin("%s: %s. Waiting for it.", self._root, fault)
                lane.fail(fault)
                for state in (self._folders, self._real_paths, self._arrivals):
                    state.clear()
            else:
                if self._gone.is_on:
                    self._gone.end("%s is back.", self._root)
                    lane.hear()
                self._deliver(lane)
                started = time.monotonic()
                self._scan(lane, thorough := started >= thorough_due)
                spent_s = time.monotonic() - started
                self._report_vanished(lane)
                if thorough:
                    thorough_due = started + _REST_FACTOR * spent_s
                elif not self._arrivals:
                    lane.stopping.wait(3 * spent_s)
            lane.stopping.wait(POLL_S)

    def _scan(self, lane: Lane, thorough: bool) -> None:
        self._enter(self._root)
        pending = list(self._folders)
        while pending:
            lane.pulse()
            path = pending.pop()
            folder = self._folders[path]
            try:
                changed_ns = os.stat(path).st_mtime_ns
                if thorough or changed_ns != folder.changed_ns:
                    pending += self._list(path, folder, thorough)
                    folder.changed_ns = changed_ns
                    self._unlisted.pop(path, None)
            except (FileNotFoundError, NotADirectoryError):
                self._real_paths.discard(self._folders.pop(path).real_path)
            except OSError as error:
                if time.monotonic() > self._unlisted.get(path, 0):
                    self._unlisted[path] = time.monotonic() + REMIND_EVERY_S
                    lane.report(f"cannot list the folder {path}: {error.strerror}")

    def _enter(self, path: str) -> bool:
        """Start watching a folder, unless some link already leads to it."""
        if path in self._folders or (real := os.path.realpath(path)) in self._real_paths:
            return False
        self._folders[path] = _Folder(real)
        self._real_paths.add(real)
        return True

    def _list(self, path: str, folder: _Folder, thorough: bool) -> list[str]:
        """Note new and changed files, and return the new folders."""
        names, stamps, entered = set(os.listdir(path)), folder.stamps, []
        failure: OSError | None = None
        for name in stamps.keys() - names:
            del stamps[name]
        for name in names if thorough else names - stamps.keys():
            file = os.path.join(path, name)
            if is_clutter(name):
                continue
            try:
                status = os.stat(file)
            except OSError as error:  # A link to nowhere, or round in a circle, is harmless.
                failure = failure if error.errno in (errno.ENOENT, errno.ELOOP) else error
                continue
            if stat.S_ISDIR(status.st_mode):
                entered += [file] * self._enter(file)
            elif os.path.splitext(name)[1].lower() not in MEDIA_SUFFIXES:
                stamps[name] = _UNWANTED
            elif (before := stamps.get(name)) != (stamp := _stamp(status)):
                stamps[name] = stamp
                rewritten = before is not None and before >> 16 != stamp >> 16
                arrival = _Arrival(folder, stamp, time.monotonic(), rewritten)
                self._arrivals.setdefault(file, arrival)
        if failure:
            raise failure
        return entered

    def _deliver(self, lane: Lane) -> None:
        for path, arrival in sorted(self._arrivals.items()):
            if lane.stopping.is_set():
                return
            if (status := _status(path)) is None:
                self._vanished[path] = self._arrivals.pop(path).stamp >> 16
            elif (stamp := _stamp(status)) != arrival.stamp:
                arrival.stamp, arrival.since, arrival.decodes = stamp, time.monotonic(), None
            elif self._is_finished(path, status, arrival):
                del self._arrivals[path]
                arrival.folder.stamps[os.path.basename(path)] = stamp
                file = SourceFile(path, self._root)
                for item in frames_of(file, self._fps):
                    if lane.stopping.is_set():
                        return
                    if isinstance(item, SourceFile):
                        item = replace(read_still(item), rewritten=arrival.rewritten)
                    lane.put(item)

    def _report_vanished(self, lane: Lane) -> None:
        """A file that was only renamed has turned up again by now, with its size and time."""
        if self._vanished and self._drive.is_there():
            renamed = {arrival.stamp >> 16 for arrival in self._arrivals.values()}
            for path, content in self._vanished.items():
                if content not in renamed:
                    problem = "the file was removed before it could be scored; keep files longer"
                    lane.put(SourceFile(path, self._root, problem))
        self._vanished.clear()

    def _is_finished(self, path: str, status: os.stat_result, arrival: _Arrival) -> bool:
        """A file that stays broken for the whole timeout is finished too, and gets its error."""
        idle_s = time.monotonic() - arrival.since
        if idle_s >= self._timeout_s or not stat.S_ISREG(status.st_mode):
            return True
        if path.lower().endswith(_MARKED) and _has_end_marker(path, status.st_size):
            return True
        if idle_s < SETTLE_S:
            return False
        if time.time() - max(status.st_mtime, status.st_ctime) > self._timeout_s + 3600 * 26:
            return True  # Older than any time zone's error, so it came while nothing was running.
        if arrival.decodes is None:
            arrival.decodes = not is_video(path) and _decodes(path)
        return arrival.decodes


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _stamp(status: os.stat_result) -> int:
    """The last 16 bits also change with the permissions, which may make a file readable."""
    return hash((status.st_size, status.st_mtime_ns)) << 16 | status.st_ctime_ns % 65521


def _has_end_marker(path: str, size: int) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, size - 8))
            return file.read().endswith(_END_MARKERS)
    except OSError:
        return False


def _decodes(path: str) -> bool:
    try:
        return not decode(read_file(path), Preprocessing(size_px=8)).damaged
    except ImageError:
        return False
