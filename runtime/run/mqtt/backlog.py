"""The rows of a results file that a listener has yet to receive. The file is the queue."""

import hashlib
import time
from collections import deque
from contextlib import suppress

from ood_edge.runtime.journal import UNREADABLE, parse_line
from ood_edge.runtime.results.file import PART_SPAN, ResultsFile
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import atomic_path

_SAVE_EVERY_S = 1.0
_TAIL_BYTES = 4096


class Backlog:
    """Hands out rows in order, from where the confirmations of this or an earlier run reached.

    A bookmark beside the file holds that place. It starts over for another file or `destination`.
    One thread takes and confirms; any may read `is_empty` and `confirmed_rows`.
    """

    def __init__(self, file: ResultsFile, destination: str) -> None:
        self._file, self._destination = file, destination.encode()
        self._bookmark = file.path.with_name(f"{file.path.name}.mqtt")
        self._taken = self._confirmed = self._saved = self._read_bookmark()
        self._saved_at = time.monotonic()
        self._unconfirmed_ends: deque[int] = deque()
        self.confirmed_rows = 0

    @property
    def is_empty(self) -> bool:
        return self._confirmed >= self._file.end

    def take(self) -> bytes | None:
        """The next row's JSON, without its newline, if there is one."""
        while self._taken < self._file.end:
            line = self._file.reader.line_at(self._taken)
            if line:
                self._taken += len(line)
            elif (next_part := (self._taken // PART_SPAN + 1) * PART_SPAN) <= self._file.end:
                self._taken = next_part
            else:  # Somebody has cut the file short.
                return None
            if (row := line.strip()) and _is_news(row):
                self._unconfirmed_ends.append(self._taken)
                return row
        if not self._unconfirmed_ends:
            self._confirmed = self._taken
        return None

    def confirm(self) -> None:
        """The oldest row that was taken, and not yet confirmed, has arrived."""
        self._confirmed = self._unconfirmed_ends.popleft()
        self.confirmed_rows += 1

    def rewind(self) -> None:
        """Hand out again the rows that were not confirmed."""
        self._unconfirmed_ends.clear()
        self._taken = self._confirmed

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= _SAVE_EVERY_S:
            # Never past what is on disk: after a power cut, other rows may take that place.
            self._save(min(self._confirmed, self._file.synced_end))

    def close(self) -> None:
        self._save(self._confirmed)

    def _read_bookmark(self) -> int:
        with suppress(OSError, ValueError):
            saved, proof = self._bookmark.read_text(encoding="ascii").split()
            # Parts are numbered afresh once all the earlier ones have been taken away.
            for position in (int(saved), int(saved) % PART_SPAN):
                if position <= self._file.end and proof == self._proof(position):
                    return position
        return 0

    def _save(self, position: int) -> None:
        if position > self._saved:
            # On a full disk the old one stands, and a few rows are sent twice.
            with suppress(OSError), atomic_path(self._bookmark) as staged:
                staged.write_text(f"{position} {self._proof(position)}\n", encoding="ascii")
            self._saved = position
        self._saved_at = time.monotonic()

    def _proof(self, position: int) -> str:
        size = min(position % PART_SPAN, _TAIL_BYTES)
        tail = self._file.reader.read(position - size, size)
        return hashlib.sha256(self._destination + tail).hexdigest()


def _is_news(row: bytes) -> bool:
    """A repeat would give an old verdict again, and a damaged line is no row."""
    try:
        return not parse_line(row, Result).repeat
    except UNREADABLE:
        return False
