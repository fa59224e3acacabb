"""A results file that is only ever appended to, and that a later run resumes."""

import json
import os
import threading
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

import msgspec
import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import LABELS_SUFFIX, results_path
from ood_edge.runtime.media.files import is_stream
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.id_set import IdSet, id_hash
from ood_edge.runtime.results.row import SCHEMA, PassRule, Result
from ood_edge.runtime.storage import StrPath, lock_exclusively, require_writable, sync_folder

SYNC_EVERY_S = 1.0

_MAX_ROW_BYTES = 1 << 20
_NOT_A_ROW = (ValueError, RecursionError, msgspec.DecodeError)
_ROW_START = b'{"schema": '
_SCORED, _FAILED, _FOREIGN = range(3)


class _Versioned(Protocol):
    @property
    def schema(self) -> int: ...


T = TypeVar("T", bound=_Versioned)


class _Version(msgspec.Struct, gc=False):
    schema: int


class _Id(_Version):
    id: str


class Digest(_Id):
    """The few fields of a row that resuming needs. Skipping the others is what makes it quick."""

    status: str
    bundle_id: str
    calibration_id: str
    pass_rule: PassRule | None = None
    reasons: tuple[str, ...] = ()
    captured_at: str | None = None
    camera: str | None = None
    event: str | None = None


class WriteError(OodEdgeError):
    """A row could not be written. The file is as it was, so the same row can be tried again."""


class ResultsFile:
    """Opens `path` for appending, after checking that it holds nothing but results.

    Args:
        recall: called with each row that this bundle and calibration wrote, oldest first.

    Attributes:
        scored: the ids whose last row is an `accept` or `review` by this bundle and calibration,
            under this `pass_rule`. A camera's frames never come again, so they take no room here.
        rows, size: how many whole rows there are, and their bytes.
        synced_size: the bytes that would outlive a power cut.
    """

    def __init__(
        self,
        path: StrPath,
        bundle_id: str,
        calibration_id: str,
        pass_rule: PassRule | None = None,
        recall: Callable[[Digest], None] = lambda row: None,
    ) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_file():
            raise OodEdgeError(f"{self.path} is not a file. Give a name such as results.jsonl.")
        self._is_new = not self.path.exists()
        if self._is_new:
            require_writable(self.path.parent)
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(self.path.open("a+b", buffering=0))
                lock_exclusively(self._file.fileno(), self.path)
                self._resume((bundle_id, calibration_id, pass_rule), recall)
                sync_folder(self.path.parent)
            except OSError as error:
                raise self._unwritable(error) from error
            stack.pop_all()
        self.synced_size, self._identity = 0, os.fstat(self._file.fileno())
        self._sync_failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    def _resume(self, ours: tuple[object, ...], recall: Callable[[Digest], None]) -> None:
        hashes, states, rows, size, line = array("q"), array("b"), 0, 0, b"\n"
        self._file.seek(0)
        with open(self._file.fileno(), "rb", 1 << 20, closefd=False) as reader:
            for line, row in _parse_lines(reader, self.path, Digest):
                size += len(line)
                if row is None:
                    continue
                rows += 1
                if is_ours := (row.bundle_id, row.calibration_id, row.pass_rule) == ours:
                    recall(row)
                if not is_stream(row.camera):
                    hashes.append(id_hash(row.id))
                    state = _FAILED if row.status == "error" else _SCORED
                    states.append(state if is_ours else _FOREIGN)
            if reader.tell() > size:
                self._file.truncate(size)
        if not line.endswith(b"\n"):
            size += self._file.write(b"\n")
        self.rows, self.size = rows, size
        keys, last = np.unique(np.asarray(hashes)[::-1], return_index=True)
        final = np.asarray(states)[::-1][last]
        self.scored, self._failed = IdSet(keys[final == _SCORED]), IdSet(keys[final == _FAILED])
        if foreign := int((final == _FOREIGN).sum()):
            log.warning(
                "%s has %d rows by another bundle, calibration or pass rule. They stay, but images "
                "scored again get a new row, and readers take the last.",
                *(self.path, foreign),
            )

    def has_failure(self, identifier: str) -> bool:
        return identifier in self._failed

    def append(self, result: Result) -> None:
        """Add a row. It is on disk within `SYNC_EVERY_S`."""
        if not (self.path.exists() and os.path.samestat(self.path.stat(), self._identity)):
            raise OodEdgeError(
                f"{self.path} was moved or deleted during the run, so new rows would be lost. Put "
                "it back, or run again to start a new one."
            )
        if self._sync_failure:
            raise OodEdgeError(
                f"The drive lost rows of {self.path}: {self._sync_failure.strerror}. Check the "
                "drive, then run again: what is missing is scored again."
            )
        row = rest = result.to_json()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._file.truncate(self.size)
            raise self._unwritable(error) from error
        self.rows, self.size = self.rows + 1, self.size + len(row)
        if not is_stream(result.camera):
            (self._failed if result.status == "error" else self.scored).add(result.id)

    def _keep_synced(self) -> None:
        """On a thread of its own, since an SD card can take a second over it."""
        try:
            while not self._closing.wait(SYNC_EVERY_S):
                self._sync()
        except OSError as error:
            self._sync_failure = error

    def _sync(self) -> None:
        if (size := self.size) != self.synced_size:
            os.fsync(self._file.fileno())
            self.synced_size = size

    def _unwritable(self, error: OSError) -> WriteError:
        return WriteError(
            f"Cannot write {self.path}: {error.strerror}. Rows already written are kept. Free "
            "some space, or choose a file that you can write to."
        )

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with self._file:
            self._sync()
        if (
            self._is_new and not self.size
        ):  # An empty file would look like a run that found nothing.
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> "ResultsFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_results(path: StrPath) -> Iterator[Result]:
    """The last row of each `id`, in the file's order. Rows appended meanwhile are left out."""
    hashes = np.fromiter((hash(row.id) for row in _rows(Path(path), _Id)), np.int64)
    if not len(hashes):
        raise OodEdgeError(f"{path} holds no results. Give the file that `ood-edge run -o` wrote.")
    is_last = np.zeros(len(hashes), bool)
    is_last[::-1][np.unique(hashes[::-1], return_index=True)[1]] = True
    rows = zip(is_last, _rows(Path(path), Result), strict=False)
    return (result for wanted, result in rows if wanted)


def _rows(path: Path, kind: type[T]) -> Iterator[T]:
    if path.name.endswith(LABELS_SUFFIX):
        results = results_path(path).name
        raise OodEdgeError(f"{path} holds labels. Give the results beside it: {results}.")
    if not path.is_file():
        raise OodEdgeError(f"{path} is not a file. Give the file that `ood-edge run -o` wrote.")
    with path.open("rb", 1 << 20) as file:
        yield from (row for _, row in _parse_lines(file, path, kind) if row is not None)


def _parse_lines(file: BinaryIO, path: Path, kind: type[T]) -> Iterator[tuple[bytes, T | None]]:
    """Each line but a torn last one, with its row; None for a blank line."""
    decode = msgspec.json.Decoder(kind).decode
    for number, line in enumerate(iter(lambda: file.readline(_MAX_ROW_BYTES), b""), 1):
        try:
            row: T | None = decode(line)
        except _NOT_A_ROW:
            try:
                row = _parse_slowly(line, path, kind)
            except _NOT_A_ROW as error:
                if _is_torn(line, number > 1) and len(line) < _MAX_ROW_BYTES:
                    return
                raise OodEdgeError(
                    f"Line {number} of {path} is not an ood-edge result. The file was left alone: "
                    "choose another, or fix that line."
                ) from error
        if row is not None and row.schema > SCHEMA:
            raise _too_new(path)
        yield line, row


def _parse_slowly(line: bytes, path: Path, kind: type[T]) -> T | None:
    """msgspec refuses the escapes that stand for a file name's bytes where they are not UTF-8."""
    if not line.strip():
        return None
    fields = json.loads(line)
    with suppress(msgspec.ValidationError):
        if msgspec.convert(fields, _Version).schema > SCHEMA:
            raise _too_new(path)
    return msgspec.convert(fields, kind)


def _too_new(path: Path) -> OodEdgeError:
    return OodEdgeError(f"{path} was written by a newer ood-edge. Upgrade ood-edge.")


def _is_torn(line: bytes, follows_rows: bool) -> bool:
    """A kill leaves the start of a row; a power cut can leave zeros after rows."""
    start = line.rstrip(b"\0")[: len(_ROW_START)]
    return not line.endswith(b"\n") and _ROW_START.startswith(start) and bool(start or follows_rows)
