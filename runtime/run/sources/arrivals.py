"""A watched file, from its first sight until it is whole. Each version of it is accounted for."""

import os
import stat
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame, read_still, still_frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.media.images import Preprocessing, decode, read_file
from ood_edge.runtime.media.video import frames_of, is_video

QUIET_S = 0.05
"""How long a file that shows itself to be whole must stay unchanged."""
SETTLE_S = 1.0
"""The same for one that decodes, but may still be written to."""

OVERWRITTEN = "the file was overwritten before it could be scored; give each picture its own name"
REMOVED = "the file was removed before it could be scored; keep files longer"

_END_MARKERS = (b"\xff\xd9", b"IEND\xaeB`\x82")
_MARKED = (".jpg", ".jpeg", ".png")
_TAIL_BYTES = 16
_LONGEST_HEADER_BYTES = 1162
"""A BMP's, with its palette."""
_ANY_TIME_ZONE_S = 26 * 3600


@dataclass(frozen=True)
class Version:
    """One state of a file, with its bytes if they are at hand."""

    status: os.stat_result
    content: bytes | None = None

    def differs_from(self, status: os.stat_result) -> bool:
        own = self.status
        if (own.st_size, own.st_mtime_ns) != (status.st_size, status.st_mtime_ns):
            return True
        # Some network drives give a file a new inode number when nothing has happened to it.
        return own.st_ino != status.st_ino and own.st_ctime_ns != status.st_ctime_ns

    def is_only_touched(self, status: os.stat_result) -> bool:
        is_same_file = (self.status.st_ino, self.status.st_size) == (status.st_ino, status.st_size)
        return is_same_file and status.st_atime_ns == status.st_mtime_ns == status.st_ctime_ns


class Arrival:
    """`earlier` is the version that was last taken under this name, if that was lately."""

    def __init__(self, file: SourceFile, status: os.stat_result, earlier: Version | None) -> None:
        self.file, self._earlier = file, earlier
        self.is_done = False
        self._begin(status)

    def _begin(self, status: os.stat_result) -> None:
        self.version, self._since = Version(status), time.monotonic()
        self._frame: Frame | None = None
        self._decodes: bool | None = None
        earlier = self._earlier
        self._is_rewrite = self._is_touch = False
        if earlier and earlier.differs_from(status):
            self._is_touch = earlier.is_only_touched(status)
            self._is_rewrite = not self._is_touch

    def poll(self, status: os.stat_result, fps: float | None, timeout_s: float) -> Iterable[Frame]:
        """The frames that are ready, given the file's present `status`."""
        outgoing: list[Frame] = []
        if self.version.differs_from(status):
            if frame := self._outgoing(status):
                outgoing.append(frame)
                self._earlier = self.version
            self._begin(status)
        if self._frame is None:
            self._read()
        if not self._is_finished(timeout_s):
            return outgoing
        self.is_done = True
        if self._frame:
            return [*outgoing, self._frame]
        return map(self._as_frame, frames_of(self.file, fps))

    def last_frame(self, problem: str) -> Frame:
        """For a version that is gone: its picture if that was read whole, else an error."""
        if self._frame and self._idle_s >= QUIET_S and self._is_decodable():
            return self._frame
        return missed(self.file, problem)

    def _outgoing(self, status: os.stat_result) -> Frame | None:
        """The row of the version that has just changed; None if it was only written further."""
        before = self.version
        if not before.status.st_size or before.is_only_touched(status):
            return None
        if before.status.st_ino != status.st_ino or status.st_size < before.status.st_size:
            return self.last_frame(OVERWRITTEN)
        has_grown = status.st_size > before.status.st_size
        if before.content is None:
            return None if has_grown or is_video(self.file.path) else self.last_frame(OVERWRITTEN)
        if not self._is_decodable():
            return None
        try:
            changed_at = _common_start(before.content, read_file(self.file.path))
        except ImageError:
            return self.last_frame(OVERWRITTEN)
        if changed_at == len(before.content):
            return None if has_grown else self.last_frame(OVERWRITTEN)
        if not self._may_be_unwritten_from(changed_at):
            return self.last_frame(OVERWRITTEN)
        # A writer goes on from where it paused. Else this may have been a black or plain picture.
        has_paused_there = changed_at > _LONGEST_HEADER_BYTES and not self._may_be_unwritten_from(
            changed_at - _TAIL_BYTES
        )
        if has_paused_there or self._idle_s < QUIET_S:
            return None
        return missed(self.file, OVERWRITTEN)

    def _may_be_unwritten_from(self, start: int) -> bool:
        """Some writers set the length first, or write over the last picture without clearing it."""
        content, earlier = self.version.content or b"", self._earlier
        if content.count(0, start) == len(content) - start:
            return True
        if earlier is None or earlier.content is None or earlier.content == content:
            return False
        is_same_file = earlier.status.st_ino == self.version.status.st_ino
        return is_same_file and earlier.content[start:] == content[start:]

    def _read(self) -> None:
        if is_video(self.file.path):
            return
        try:
            content = read_file(self.file.path)
            if self.version.differs_from(os.stat(self.file.path)):
                return
        except (ImageError, OSError):
            return  # It is tried again until the timeout, and then gets its error.
        self.version = Version(self.version.status, content)
        self._frame = self._as_frame(still_frame(self.file, content))

    def _as_frame(self, item: SourceFile | Frame) -> Frame:
        frame = read_still(item) if isinstance(item, SourceFile) else item
        return replace(frame, rewritten=self._is_rewrite, touched=self._is_touch)

    @property
    def _idle_s(self) -> float:
        return time.monotonic() - self._since

    def _is_finished(self, timeout_s: float) -> bool:
        """A file that stays broken for the whole timeout is finished too, and gets its error."""
        status, content, idle_s = self.version.status, self.version.content, self._idle_s
        if idle_s >= timeout_s or not stat.S_ISREG(status.st_mode):
            return True
        if idle_s < QUIET_S:
            return False
        age_s = time.time() - max(status.st_mtime, status.st_ctime)
        if idle_s >= SETTLE_S and age_s > timeout_s + _ANY_TIME_ZONE_S:
            return True  # It came while nothing was running.
        if content is None:
            return False
        if self.file.path.lower().endswith(_MARKED):
            return content.endswith(_END_MARKERS) or (idle_s >= SETTLE_S and self._is_decodable())
        may_grow = self._may_be_unwritten_from(max(0, len(content) - _TAIL_BYTES))
        return (idle_s >= SETTLE_S or not may_grow) and self._is_decodable()

    def _is_decodable(self) -> bool:
        if self._decodes is None:
            try:
                self._decodes = not decode(self.version.content or b"", Preprocessing(8)).damaged
            except ImageError:
                self._decodes = False
        return self._decodes


def missed(file: SourceFile, problem: str) -> Frame:
    """It has no `file`, so no later picture of that name can take its place."""
    return Frame(id=random_id(), source=file.path, root=file.root, problem=problem)


def _common_start(first: bytes, second: bytes) -> int:
    length = min(len(first), len(second))
    differs = np.frombuffer(first, np.uint8, length) != np.frombuffer(second, np.uint8, length)
    return int(differs.argmax()) if differs.any() else length
