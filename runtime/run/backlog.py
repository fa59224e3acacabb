"""The rows of a results file that a listener has yet to receive. The file is the queue."""

import hashlib
import time
from collections import deque
from contextlib import suppress

from ood_edge.runtime.results.file import ResultsFile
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
        self._raw = file.path.open("rb", buffering=0)
        self._taken = self._confirmed = self._saved = self._read_bookmark()
        self._saved_at = time.monotonic()
        self._unconfirmed_ends: deque[int] = deque()
        self.confirmed_rows = 0

    @property
    def is_empty(self) -> bool:
        return self._confirmed >= self._file.size

    def take(self) -> bytes | None:
        """The next row's JSON, without its newline, if there is one."""
        while self._taken < self._file.size:
            self._raw.seek(self._taken)
            # A reader for each row, whose buffer cannot hold half a row that was taken back.
            with open(self._raw.fileno(), "rb", closefd=False) as reader:
                line = reader.readline()
            if not line:  # Somebody has cut the file short.
                return None
            self._taken += len(line)
            if row := line.strip():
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
            self._save(min(self._confirmed, self._file.synced_size))

    def close(self) -> None:
        self._save(self._confirmed)
        self._raw.close()

    def _read_bookmark(self) -> int:
        with suppress(OSError, ValueError):
            offset, proof = self._bookmark.read_text(encoding="ascii").split()
            if proof == self._proof(int(offset)):
                return int(offset)
        return 0

    def _save(self, offset: int) -> None:
        if offset > self._saved:
            # On a full disk the old one stands, and a few rows are sent twice.
            with suppress(OSError), atomic_path(self._bookmark) as staged:
                staged.write_text(f"{offset} {self._proof(offset)}\n", encoding="ascii")
            self._saved = offset
        self._saved_at = time.monotonic()

    def _proof(self, offset: int) -> str:
        with self._file.path.open("rb") as file:
            start = file.seek(max(0, offset - _TAIL_BYTES))
            return hashlib.sha256(self._destination + file.read(offset - start)).hexdigest()
