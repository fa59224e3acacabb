"""What a person said about results: an append-only JSON Lines file beside them.

One line is one decision, however many frames it covers, so a kill saves all of it or none.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import msgspec

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.storage import lock_exclusively, sync_folder

SCHEMA = 1
LABELS_SUFFIX = ".labels.jsonl"


class LabelledBox(msgspec.Struct, frozen=True):
    xyxy_px: tuple[float, float, float, float]
    """Left, top, right and bottom, in the original's pixels after EXIF rotation."""
    label: str


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """With neither `label` nor `boxes`, the person looked and could not tell."""

    labelled_at: str
    label: str | None = None
    """For a classifier's result."""
    boxes: tuple[LabelledBox, ...] | None = None
    """For a detector's: every object in the frame, so `()` is an empty frame."""

    @property
    def decided(self) -> bool:
        return self.label is not None or self.boxes is not None


class _Version(msgspec.Struct):
    schema: int


class _Line(_Version, omit_defaults=True):
    labels: dict[str, Label] = {}
    undo: bool = False
    """Takes back the latest decision that still stands."""


def labels_path(results: Path) -> Path:
    """`results.jsonl` has its labels in `results.labels.jsonl`."""
    return results.with_name(f"{results.name.removesuffix('.jsonl')}{LABELS_SUFFIX}")


def results_path(labels: Path) -> Path:
    """Results whose `labels_path` is `labels`."""
    return labels.with_name(f"{labels.name.removesuffix(LABELS_SUFFIX)}.jsonl")


def read_labels(results: Path) -> dict[str, Label]:
    """The labels that stand, by result id. It is safe to call while `review` is writing."""
    path, history = labels_path(results), _History()
    if path.exists():
        with path.open("rb") as file:
            history.replay(file, path)
    return history.labels


class _History:
    def __init__(self) -> None:
        self.labels: dict[str, Label] = {}
        self.replaced: list[dict[str, Label | None]] = []
        """For each decision that stands, what its frames had before."""

    def apply(self, line: _Line) -> None:
        if not line.undo:
            self.replaced.append({key: self.labels.get(key) for key in line.labels})
            self.labels.update(line.labels)
        elif self.replaced:
            for key, earlier in self.replaced.pop().items():
                if earlier is None:
                    del self.labels[key]
                else:
                    self.labels[key] = earlier

    def replay(self, lines: Iterable[bytes], path: Path) -> int:
        """Apply each line, and return the length of all but a torn last one."""
        end, lines = 0, iter(lines)
        for number, text in enumerate(lines, 1):
            try:
                if text.strip():
                    self.apply(_parse(text, path))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                # A kill leaves the start of a line; a power cut can leave zeros in it.
                if not text.endswith(b"\n") or (b"\0" in text and not any(lines)):
                    break
                raise OodEdgeError(
                    f"Line {number} of {path} is not an ood-edge label ({error}). The file was "
                    "left alone: fix or delete that line."
                ) from error
            end += len(text)
        return end


def _parse(text: bytes, path: Path) -> _Line:
    if msgspec.json.decode(text, type=_Version).schema > SCHEMA:
        raise OodEdgeError(f"{path} was written by a newer ood-edge. Upgrade ood-edge.")
    line = msgspec.json.decode(text, type=_Line)
    if bool(line.labels) == line.undo:
        raise msgspec.ValidationError("expected either `labels` or `undo`")
    return line


class LabelsFile:
    """The one writer of the labels of `results`. A decision is on disk when its call returns."""

    def __init__(self, results: Path) -> None:
        self.path, self._history = labels_path(results), _History()
        with ExitStack() as stack:
            try:
                self._file = stack.enter_context(self.path.open("a+b", buffering=0))
                lock_exclusively(self._file.fileno(), self.path)
                self._resume()
            except OSError as error:
                raise self._unwritable(error) from error
            stack.pop_all()

    @property
    def labels(self) -> dict[str, Label]:
        return self._history.labels

    @property
    def latest(self) -> list[str]:
        """The ids of the decision that `undo` would take back."""
        return list(self._history.replaced[-1]) if self._history.replaced else []

    def add(self, labels: dict[str, Label]) -> None:
        if labels:
            self._append(_Line(SCHEMA, labels))

    def undo(self) -> None:
        if self._history.replaced:
            self._append(_Line(SCHEMA, undo=True))

    def _resume(self) -> None:
        with self.path.open("rb") as reader:
            self._end = self._history.replay(reader, self.path)
            reader.seek(max(0, self._end - 1))
            self._gap = b"\n" if self._end and reader.read(1) != b"\n" else b""
        sync_folder(self.path.parent)

    def _append(self, line: _Line) -> None:
        text = rest = self._gap + msgspec.json.encode(line) + b"\n"
        try:
            self._file.truncate(self._end)  # Drops what a kill or a full disk left half-written.
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._unwritable(error) from error
        self._end, self._gap = self._end + len(text), b""
        self._history.apply(line)

    def _unwritable(self, error: OSError) -> OodEdgeError:
        return OodEdgeError(
            f"Cannot write {self.path}: {error.strerror}. Free some space, or copy the results "
            "to a folder that you can write to. Labels already saved are kept."
        )

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "LabelsFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
