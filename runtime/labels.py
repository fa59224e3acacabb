"""What a person said about results: an append-only JSON Lines file beside them.

One line is one decision, however many frames it covers, so a kill saves all of it or none.
"""

from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import MAX_LINE_BYTES, SCHEMA, Entry, Journal, JournalReader

LABELS_SUFFIX = ".labels.jsonl"


class LabelledBox(msgspec.Struct, frozen=True):
    xyxy_px: tuple[float, float, float, float]
    """Left, top, right and bottom, in the original's pixels after EXIF rotation."""
    label: str


class OtherSpecies(msgspec.Struct, frozen=True, omit_defaults=True):
    label: str
    count: int | None = None


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """With neither `label` nor `boxes`, the person looked and could not tell."""

    labelled_at: str
    label: str | None = None
    """For a classifier's result."""
    boxes: tuple[LabelledBox, ...] | None = None
    """For a detector's: every object in the frame, so `()` is an empty frame."""
    orientation: int | None = None
    """The EXIF orientation under which the boxes were drawn."""
    count: int | None = None
    """How many animals of `label` the whole visit had. None if nobody counted."""
    others: tuple[OtherSpecies, ...] = ()
    """Further species beside `label`, each with its count for the visit."""
    unseen: bool = False
    """`label` is the visit's, and no animal was found in this frame, so it must not be taught."""
    alone: bool = False
    """It was given to this frame by itself, so if it is empty, naming its visit leaves it so."""

    @property
    def decided(self) -> bool:
        return self.label is not None or self.boxes is not None


class _Decision(Entry, frozen=True, omit_defaults=True):
    labels: dict[str, Label] = msgspec.field(default_factory=dict)
    undo: bool = False
    """Takes back the latest decision that still stands."""

    def __post_init__(self) -> None:
        if bool(self.labels) == self.undo:
            raise ValueError("expected either `labels` or `undo`")


def labels_path(results: Path) -> Path:
    """`results.jsonl` has its labels in `results.labels.jsonl`."""
    return results.with_name(f"{results.name.removesuffix('.jsonl')}{LABELS_SUFFIX}")


def results_path(labels: Path) -> Path:
    """Results whose `labels_path` is `labels`."""
    return labels.with_name(f"{labels.name.removesuffix(LABELS_SUFFIX)}.jsonl")


def read_labels(results: Path) -> dict[str, Label]:
    """The labels that stand, by result id. It is safe to call while `review` is writing."""
    path, decisions = labels_path(results), _Decisions()
    if path.exists():
        with path.open("rb") as file:
            reader = JournalReader(file, path, _Decision, "label")
            for _, decision in reader:
                decisions.apply(decision, reader.follows_damage)
    return decisions.labels


class _Decisions:
    def __init__(self) -> None:
        self.labels: dict[str, Label] = {}
        self.replaced: list[dict[str, Label | None]] = []
        """For each decision that can be undone, what its frames had before."""
        self.numbers: list[int] = []
        """For each of those, its place among all the file's decisions."""
        self._count = 0

    def apply(self, decision: _Decision, follows_damage: bool = False) -> None:
        if follows_damage:  # An undo that was meant for a lost decision must not take another.
            self.replaced.clear()
            self.numbers.clear()
        self._count += 1
        if not decision.undo:
            self.replaced.append({key: self.labels.get(key) for key in decision.labels})
            self.numbers.append(self._count)
            self.labels.update(decision.labels)
        elif self.replaced:
            self.numbers.pop()
            for key, earlier in self.replaced.pop().items():
                if earlier is None:
                    del self.labels[key]
                else:
                    self.labels[key] = earlier


class LabelsFile:
    """The one writer of the labels of `results`. A decision is on disk when its call returns."""

    def __init__(self, results: Path) -> None:
        self.path, self._decisions = labels_path(results), _Decisions()
        with ExitStack() as stack:
            self._journal = stack.enter_context(closing(Journal(self.path, "label")))
            for _, decision, follows_damage in self._journal.resume(_Decision):
                self._decisions.apply(decision, follows_damage)
            stack.pop_all()

    @property
    def labels(self) -> dict[str, Label]:
        return self._decisions.labels

    @property
    def latest(self) -> list[str]:
        """The ids of the decision that `undo` would take back."""
        return list(self._decisions.replaced[-1]) if self._decisions.replaced else []

    @property
    def latest_number(self) -> int | None:
        """What tells that decision from every other."""
        return self._decisions.numbers[-1] if self._decisions.numbers else None

    def add(self, labels: dict[str, Label]) -> None:
        if labels:
            self._append(_Decision(SCHEMA, labels))

    def undo(self) -> None:
        if self._decisions.replaced:
            self._append(_Decision(SCHEMA, undo=True))

    def _append(self, decision: _Decision) -> None:
        line = msgspec.json.encode(decision) + b"\n"
        if len(line) >= MAX_LINE_BYTES:  # It would not be read back.
            raise OodEdgeError(
                f"{len(decision.labels)} labels are too many to save at once. Label fewer frames."
            )
        self._journal.append(line, sync=True)
        self._decisions.apply(decision)

    def __enter__(self) -> "LabelsFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._journal.close()
