"""The results file, with the earlier parts that rotation has moved beside it.

A row's *position* is its part's number and its offset there, in one integer.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import UNREADABLE, Journal, JournalReader, WriteError, parse_line
from ood_edge.runtime.labels import LABELS_SUFFIX, results_path
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.storage import StrPath, require_writable

SYNC_EVERY_S = 1.0
PART_SPAN = 2**44
"""The positions that each part has to itself."""
_PART = re.compile(r"(.+)\.part(\d{6})(\.[^.]*|)")


def part_path(path: Path, number: int) -> Path:
    """`results.jsonl` is rotated to `results.part000000.jsonl`, and so on."""
    return path.with_name(f"{path.stem}.part{number:06}{path.suffix}")


def earlier_parts(path: Path) -> list[int]:
    if not path.parent.is_dir():
        return []
    names = (name for name in os.listdir(path.parent) if ".part" in name)
    parts = filter(None, map(_PART.fullmatch, names))
    return sorted(int(part[2]) for part in parts if part[1] + part[3] == path.name)


class ResultsReader:
    """Reads in order, or by position. It is safe beside a run, even one that rotates."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if self.path.name.endswith(LABELS_SUFFIX):
            results = results_path(self.path).name
            raise OodEdgeError(f"{path} holds labels. Give the results beside it: {results}.")
        if part := _PART.fullmatch(self.path.name):  # Its labels and later rows would be missed.
            raise OodEdgeError(
                f"{path} is one part. Give {part[1]}{part[3]}, which reads them all."
            )
        self._current = self.path.open("rb", buffering=0) if self.path.is_file() else None
        self._earlier = earlier_parts(self.path)
        if self._current is None and not self._earlier:
            raise OodEdgeError(f"{path} is not a file. Give the file that `ood-edge run -o` wrote.")
        if self._current and self._earlier:
            newest = part_path(self.path, self._earlier[-1]).stat()
            if os.path.samestat(newest, os.fstat(self._current.fileno())):  # Rotated just now.
                self._current.close()
                self._current = None
        self.current_part = self._earlier[-1] + 1 if self._earlier else 0
        self._opened: tuple[int, BinaryIO] | None = None
        self._lock = threading.Lock()

    def scan(self, kind: type[Digest] = Digest) -> Iterator[tuple[int, Digest]]:
        yield from self.scan_parts(self._earlier, kind)
        if self._current:
            with open(self._current.fileno(), "rb", 2**20, closefd=False) as file:
                yield from _scan(file, self.path, self.current_part, kind)

    def scan_parts(
        self, numbers: list[int], kind: type[Digest] = Digest
    ) -> Iterator[tuple[int, Digest]]:
        for number in numbers:
            path = part_path(self.path, number)
            with path.open("rb", 2**20) as file:
                yield from _scan(file, path, number, kind)

    def read(self, position: int, size: int) -> bytes:
        """It stops at the end of the part. A part that has been taken away is empty."""
        number, offset = divmod(position, PART_SPAN)
        with self._lock:
            try:
                file = self._part(number)
            except FileNotFoundError:
                return b""
            place_of_scan = file.tell()  # A scan that is under way shares this file.
            file.seek(offset)
            data = file.read(size)
            file.seek(place_of_scan)
            return data

    def line_at(self, position: int) -> bytes:
        """The rest of the line, with its newline."""
        line = more = self.read(position, 4096)
        while more and b"\n" not in more:
            more = self.read(position + len(line), len(line))
            line += more
        text, newline, _ = line.partition(b"\n")
        return text + newline

    def row_at(self, position: int) -> Result | None:
        """None if its part is gone, or if it is damaged in a field that `scan` skips."""
        line = self.line_at(position)
        try:
            return parse_line(line, Result) if line else None
        except UNREADABLE as error:
            offset = position % PART_SPAN
            log.warning("The row at byte %d of %s is damaged: %s.", offset, self.path, error)
            return None

    def follow_rotation(self, rotate: Callable[[], None]) -> None:
        with self._lock:
            rotate()
            if self._current:
                self._current.close()
            self._current = self.path.open("rb", buffering=0)
            self.current_part += 1

    def _part(self, number: int) -> BinaryIO:
        if number == self.current_part and self._current:
            return self._current
        if self._opened and self._opened[0] != number:
            self._opened[1].close()
            self._opened = None
        if self._opened is None:
            self._opened = number, part_path(self.path, number).open("rb", buffering=0)
        return self._opened[1]

    def close(self) -> None:
        if self._current:
            self._current.close()
        if self._opened:
            self._opened[1].close()


def _scan(
    file: BinaryIO, path: Path, number: int, kind: type[Digest]
) -> Iterator[tuple[int, Digest]]:
    for offset, row in JournalReader(file, path, kind, "result"):
        yield number * PART_SPAN + offset, row


class ResultsFile:
    """The one writer. Read all of `resume` before the first `append`.

    Args:
        rotate_bytes: a file of this size becomes an earlier part, and a new one is begun.

    Attributes:
        reader: for any thread.
        end: the position after the last row.
        synced_end: the same for the rows that would outlive a power cut.
    """

    def __init__(self, path: StrPath, rotate_bytes: float | None = None) -> None:
        self.path, self._rotate_bytes = Path(path), rotate_bytes
        if self.path.exists() and not self.path.is_file():
            raise OodEdgeError(f"{self.path} is not a file. Give a name such as results.jsonl.")
        self._is_new = not self.path.exists()
        if self._is_new:
            require_writable(self.path.parent)
        with ExitStack() as stack:
            self._journal = stack.enter_context(closing(Journal(self.path, "result")))
            self.reader = ResultsReader(self.path)
            stack.pop_all()
        self.end = self.synced_end = self._start
        self._syncing = threading.Lock()
        self._sync_failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    @property
    def _start(self) -> int:
        return self.reader.current_part * PART_SPAN

    def resume(self, *, latest_only: bool = False) -> Iterator[tuple[int, Digest]]:
        """Every row and its position; with `latest_only`, those of the last two parts."""
        numbers = earlier_parts(self.path)
        yield from self.reader.scan_parts(numbers[-1:] if latest_only else numbers)
        start = self._start
        for offset, row, _ in self._journal.resume(Digest):
            yield start + offset, row
        self.end = start + self._journal.size

    def append(self, result: Result) -> int:
        """Add a row, and return its position. It is on disk within `SYNC_EVERY_S`."""
        if self._sync_failure:
            raise OodEdgeError(
                f"The drive lost rows of {self.path}: {self._sync_failure.strerror}. Check the "
                "drive, then run again: what is missing is scored again."
            )
        if self._rotate_bytes and self._journal.size >= self._rotate_bytes:
            self.reader.follow_rotation(self._rotate)
        position = self._start + self._journal.append(result.to_json())
        self.end = self._start + self._journal.size
        return position

    def _rotate(self) -> None:
        part = part_path(self.path, self.reader.current_part)
        with self._syncing:
            try:
                self._journal.sync()
                self.path.rename(part)
            except OSError as error:
                raise WriteError(f"Cannot rename {self.path}: {error.strerror}.") from error
            try:
                journal = Journal(self.path, "result")
            except WriteError:
                part.rename(self.path)
                raise
            self._journal.close()
            self._journal = journal
        log.info("The rows so far are in %s. New ones go to %s.", part, self.path)

    def _keep_synced(self) -> None:
        """On a thread of its own, since an SD card can take a second over it."""
        try:
            while not self._closing.wait(SYNC_EVERY_S):
                self._sync()
        except OSError as error:
            self._sync_failure = error

    def _sync(self) -> None:
        with self._syncing:
            if (end := self.end) != self.synced_end:
                self._journal.sync()
                self.synced_end = end

    def __enter__(self) -> "ResultsFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._syncer.join()
        with closing(self._journal), closing(self.reader):
            self._sync()
        if self._is_new and not self.end:  # An empty file would look like a run that found nothing.
            self.path.unlink(missing_ok=True)
