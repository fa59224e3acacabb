"""A JSON Lines file that is only appended to, and that outlives kills, power cuts and bad sectors.

Results and labels are both journals. Each line is an object with a `schema` number.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

import msgspec

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import lock_exclusively, sync_folder

SCHEMA = 1
MAX_LINE_BYTES = 32 * 2**20

_LINE_START = b'{"schema":'
_BLANK_SECTOR = re.compile(rb"[\x00\xff]+")
_LOOK_AHEAD_BYTES = 2**20
UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


class Entry(msgspec.Struct, frozen=True, gc=False):
    schema: int


E = TypeVar("E", bound=Entry)
T = TypeVar("T")


class WriteError(OodEdgeError):
    """A line could not be written. The file is as it was, so the same line can be tried again."""


def parse_line(line: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(line, type=kind)
    except UNREADABLE:
        # msgspec refuses the escapes that stand for a file name's bytes where they are not UTF-8.
        return msgspec.convert(json.loads(line), kind)


class JournalReader(Generic[E]):
    """Iterating gives each whole entry with its offset. It is safe beside a writer.

    Attributes:
        damage: the start and end of each stretch that held entries and cannot be read.
        end: where the last whole entry ends. A kill can leave the start of a line after it.
        follows_damage: whether entries were lost, now or earlier, just before the current one.
    """

    def __init__(self, file: BinaryIO, path: Path, kind: type[E], noun: str) -> None:
        self._file, self._path, self._kind, self._noun = file, path, kind, noun
        self.damage: list[tuple[int, int]] = []
        self.end = 0
        self.follows_damage = False

    def __iter__(self) -> Iterator[tuple[int, E]]:
        decode = msgspec.json.Decoder(self._kind).decode
        start = self._file.seek(0)
        while line := self._file.readline(MAX_LINE_BYTES):
            try:
                # The decoder would miss an erased sector within a field that it skips.
                entry = None if b"\xff" in line else decode(line)
            except UNREADABLE:
                entry = None
            if entry is None:
                if _is_torn(line):  # A writer may be about to finish it.
                    break
                yield from self._salvage(line, start)
            else:
                if entry.schema > SCHEMA:
                    raise self._too_new()
                if line[0] == 0x20:  # `Journal` blanks damage out with spaces.
                    self.follows_damage = True
                self.end = start + len(line)
                yield start, entry
                self.follows_damage = False
            start += len(line)
        if self.damage:
            log.warning(
                "%s is damaged: %d bytes of it cannot be read, from byte %d on. The %ss there are "
                "lost, and all the others are kept. Check the drive.",
                self._path,
                sum(end - start for start, end in self.damage),
                self.damage[0][0],
                self._noun,
            )

    def _salvage(self, line: bytes, start: int) -> Iterator[tuple[int, E]]:
        if not line.strip():
            return
        # A blank sector may end just where an entry starts.
        tail = _BLANK_SECTOR.split(line)[-1]
        entry = self._parse(tail)
        lost = len(line) if entry is None else len(line) - len(tail)
        if lost:
            self._require_journal(line)
            self.damage.append((start, start + lost))
            self.follows_damage = True
        if entry is not None:
            self.end = start + len(line)
            yield start + lost, entry
            self.follows_damage = False

    def _parse(self, line: bytes) -> E | None:
        try:
            if parse_line(line, Entry).schema > SCHEMA:
                raise self._too_new()
            return parse_line(line, self._kind)
        except UNREADABLE:
            return None

    def _require_journal(self, line: bytes) -> None:
        """A line that cannot be read is damage in a journal, and elsewhere somebody's data."""
        if self.end or self.damage or _is_wiped(line):
            return
        position = self._file.tell()
        following = self._file.read(_LOOK_AHEAD_BYTES).split(b"\n")
        self._file.seek(position)
        if not any(self._parse(one) for one in following):
            raise OodEdgeError(
                f"Line 1 of {self._path} is not an ood-edge {self._noun}. The file was left "
                "alone. Give a .jsonl file that ood-edge wrote, or fix that line."
            )

    def _too_new(self) -> OodEdgeError:
        return OodEdgeError(f"{self._path} was written by a newer ood-edge. Upgrade ood-edge.")


def _starts_like_an_entry(text: bytes) -> bool:
    return _LINE_START.startswith(text.lstrip(b" ")[: len(_LINE_START)])


def _is_torn(line: bytes) -> bool:
    """What a kill leaves: the start of an entry, with no newline."""
    if line.endswith(b"\n") or _BLANK_SECTOR.search(line) or not _starts_like_an_entry(line):
        return False
    try:
        json.loads(line)
    except UNREADABLE:
        return True
    return False


def _is_wiped(line: bytes) -> bool:
    """What a power cut or a bad sector leaves: blank bytes, and maybe an entry's start and end."""
    pieces = _BLANK_SECTOR.split(line.rstrip())
    if len(pieces) != 2:
        return False
    return _starts_like_an_entry(pieces[0]) and pieces[1][-1:] in (b"", b"}")


class Journal:
    """The one writer of a journal. Read all of `resume` before the first `append`."""

    def __init__(self, path: Path, noun: str) -> None:
        self.path, self._noun = path, noun
        self.size = 0
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(path.open("a+b", buffering=0))
                lock_exclusively(self._file.fileno(), path)
            except OSError as error:
                raise self._unwritable(error) from error
            stack.pop_all()
        sync_folder(path.parent)

    def resume(self, kind: type[E]) -> Iterator[tuple[int, E, bool]]:
        """Each entry with its offset and `follows_damage`. Then the file is made whole."""
        try:
            with self.path.open("r+b", 2**20) as file:
                reader = JournalReader(file, self.path, kind, self._noun)
                for offset, entry in reader:
                    yield offset, entry, reader.follows_damage
                self._set_aside(file, reader.damage)
                if file.seek(0, os.SEEK_END) > reader.end:
                    file.truncate(reader.end)
                file.seek(max(0, reader.end - 1))
                if file.read(1) not in (b"", b"\n"):
                    file.write(b"\n")
                self.size = file.tell()
        except OSError as error:
            raise self._unwritable(error) from error

    def _set_aside(self, file: BinaryIO, damage: list[tuple[int, int]]) -> None:
        """Spaces take the damage's place, so every line is JSON again and none has moved."""
        if not damage:
            return
        aside = self.path.with_name(f"{self.path.name}.damaged")
        with aside.open("ab") as copy:
            for start, end in damage:
                file.seek(start)
                copy.write(file.read(end - start))
            copy.flush()
            os.fsync(copy.fileno())
        for start, end in damage:
            file.seek(start)
            file.write(b" " * (end - start))
        log.warning("The damaged bytes were moved to %s.", aside)

    def append(self, line: bytes, *, sync: bool = False) -> int:
        """Add `line` whole or not at all, and return its offset."""
        self._require_in_place()
        offset, rest = self.size, line
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
            if sync:
                self.sync()
        except OSError as error:
            self._file.truncate(offset)
            raise self._unwritable(error) from error
        self.size += len(line)
        return offset

    def _require_in_place(self) -> None:
        try:
            is_in_place = os.path.samestat(self.path.stat(), os.fstat(self._file.fileno()))
        except OSError:
            is_in_place = False
        if not is_in_place:
            raise OodEdgeError(
                f"{self.path} was moved or deleted while in use, so new {self._noun}s would be "
                "lost. Put it back, or start again to make a new one."
            )

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def _unwritable(self, error: OSError) -> WriteError:
        return WriteError(
            f"Cannot write {self.path}: {error.strerror}. The {self._noun}s already written are "
            "kept. Free some space, or use a folder that you can write to."
        )

    def close(self) -> None:
        self._file.close()
