"""A results file that is only ever appended to, and that a later run resumes."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results import SCHEMA, PassRule, Result
from ood_edge.runtime.storage import StrPath, lock_exclusively, require_writable

T = TypeVar("T")

_MAX_ROW_BYTES = 1 << 20
_NOT_A_ROW = (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError)
_ROW_START = b'{"schema": '


class ResultsFile:
    """Opens `path` for appending, after checking that it holds nothing but results.

    Attributes:
        scored: the ids whose last row is an `accept` or `review` by this bundle and calibration,
            under this `pass_rule`.
    """

    def __init__(
        self, path: StrPath, bundle_id: str, calibration_id: str, pass_rule: PassRule | None = None
    ) -> None:
        self.path = Path(path)
        self.scored: set[str] = set()
        self._failed: set[str] = set()
        self._foreign_rows = 0
        if self.path.exists() and not self.path.is_file():
            raise OodEdgeError(f"{self.path} is not a file. Give a name such as results.jsonl.")
        self._is_new = not self.path.exists()
        if self._is_new:
            require_writable(self.path.parent)
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(self.path.open("a+b", buffering=0))
                lock_exclusively(self._file.fileno(), self.path)
                self._resume(bundle_id, calibration_id, json.loads(msgspec.json.encode(pass_rule)))
            except OSError as error:
                raise self._unwritable(error) from error
            stack.pop_all()
        if self._foreign_rows:
            log.warning(
                "%s has %d rows by another bundle, calibration or pass rule. They stay, but images "
                "scored again get a new row, and readers take the last.",
                *(self.path, self._foreign_rows),
            )

    def _resume(self, *ids: object) -> None:
        self._file.seek(0)
        with open(self._file.fileno(), "rb", closefd=False) as reader:
            end = 0
            for line, _ in _parse_lines(reader, self.path, lambda row: self._note(row, ids)):
                if not line.endswith(b"\n"):
                    self._file.write(b"\n")
                    return
                end += len(line)
            if reader.tell() > end:
                self._file.truncate(end)

    def _note(self, row: dict[str, object], ids: tuple[object, ...]) -> None:
        identifier = str(row["id"])
        self.scored.discard(identifier)
        self._failed.discard(identifier)
        if (row["bundle_id"], row["calibration_id"], row.get("pass_rule")) == ids:
            (self._failed if row["status"] == "error" else self.scored).add(identifier)
        else:
            self._foreign_rows += 1

    def append(self, result: Result) -> None:
        """Add a row, unless it repeats a failure that the file already records."""
        if result.status == "error" and result.id in self._failed:
            return
        row = result.to_json()
        try:
            while row:
                row = row[self._file.write(row) :]
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> OodEdgeError:
        return OodEdgeError(
            f"Cannot write {self.path}: {error.strerror}. Free some space or choose a file that "
            "you can write to, then run again: rows already written are kept."
        )

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
            unused = self._is_new and not self._file.tell()
        if unused:  # An empty file would look like a run that found nothing.
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> "ResultsFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_results(path: StrPath) -> Iterator[Result]:
    """The last row of each `id`, in the file's order. Only the ids are held in memory."""
    last = {result.id: number for number, result in _rows(Path(path))}
    if not last:
        raise OodEdgeError(f"{path} holds no results. Give the file that `ood-edge run -o` wrote.")
    return (result for number, result in _rows(Path(path)) if last.get(result.id) == number)


def _rows(path: Path) -> Iterator[tuple[int, Result]]:
    if not path.is_file():
        raise OodEdgeError(f"{path} is not a file. Give the file that `ood-edge run -o` wrote.")
    with path.open("rb") as file:
        lines = _parse_lines(file, path, lambda row: msgspec.convert(row, Result))
        yield from ((n, result) for n, (_, result) in enumerate(lines) if result is not None)


def _parse_lines(
    file: BinaryIO, path: Path, parse: Callable[[dict[str, object]], T]
) -> Iterator[tuple[bytes, T | None]]:
    """Each line but a torn last one, with `parse` of its row; None for a blank line."""
    for number, line in enumerate(iter(lambda: file.readline(_MAX_ROW_BYTES), b""), 1):
        try:
            parsed = parse(_decode(line, path)) if line.strip() else None
        except _NOT_A_ROW as error:
            if _is_torn(line, number > 1) and not file.read(1):
                return
            raise OodEdgeError(
                f"Line {number} of {path} is not an ood-edge result. The file was left alone: "
                "choose another, or fix that line."
            ) from error
        yield line, parsed


def _decode(line: bytes, path: Path) -> dict[str, object]:
    row = json.loads(line)
    if int(str(row["schema"])) > SCHEMA:
        raise OodEdgeError(f"{path} was written by a newer ood-edge. Upgrade ood-edge.")
    return row


def _is_torn(line: bytes, follows_rows: bool) -> bool:
    """A kill leaves the start of a row; a power cut can leave zeros after rows."""
    start = line.rstrip(b"\0")[: len(_ROW_START)]
    return not line.endswith(b"\n") and _ROW_START.startswith(start) and bool(start or follows_rows)
