"""Labelled images, whatever format they came in."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.finds import Finds
from ood_edge.runtime.media.regions import Region
from ood_edge.runtime.printable import printable
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

MAX_ROWS = 2_000_000
"""In one CSV; and images, or annotations, in one COCO file. They then fit in 3 GB."""
MAX_TEXT_BYTES = 32 * 2**20
MAX_CLASSES = 5000

_GOOD_PARTS = frozenset(
    {"good", "goodpart", "goodparts", "ok", "okay", "pass", "passed", "normal", "conforming"}
    | {"nodefect", "nodefects", "nondefect", "nondefective", "notdefective", "defectfree"}
    | {"noflaw", "noflaws", "flawless"}
)


BoxKind = Literal["object", "difficult", "crowd"]
Use = Literal["build", "train", "calibrate", "evaluate"]
"""What data is read for. It picks among the splits of data that has them."""
Data = StrPath | Sequence[StrPath]
"""One source of labelled images, or several."""


FIRST_FOLDER, LAST_FOLDER = "first-folder", "last-folder"


@dataclass(frozen=True)
class DataSource:
    """A path to `DATA`, with how to read it. It serves wherever the path itself would."""

    path: StrPath
    labels_from: str | None = None
    """A CSV's column, or several with commas; or else `first-folder` or `last-folder`."""
    trust_guesses: bool = False
    """Whether labels that only a model gave count."""

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)


@dataclass(frozen=True, slots=True, order=True)
class Box:
    label: str
    xyxy: tuple[float, float, float, float]
    """As shares of the frame's width and height, after EXIF rotation."""
    kind: BoxKind = "object"


@dataclass(frozen=True, slots=True)
class Sample:
    path: str
    label: str
    group: str | None = None
    """One burst, event or part. `scan` fills in those that the labels leave out."""
    site: str | None = None
    boxes: tuple[Box, ...] = ()
    reviewed: bool = False
    """Labelled because a model doubted it, so no fair sample of what a camera sees."""
    crop: Region | None = None
    """The part of the frame that `label` is about."""
    mask: str | None = None
    """The file that the labels name as its mask."""
    finds: Finds | None = None
    """From `--boxes`. None if that was not given, or has no answer for this image."""
    audited: bool = False
    """From a fair sample of a run, so it may show a class that the model does not know."""

    @property
    def labels(self) -> list[str]:
        """One for each box, else the image's own. Background has none."""
        return [box.label for box in self.boxes] or ([self.label] if self.label else [])


def data_sources(data: Data) -> list[DataSource]:
    given = [data] if isinstance(data, str | os.PathLike) else data
    return [one if isinstance(one, DataSource) else DataSource(one) for one in given]


def data_paths(data: Data) -> list[Path]:
    return [Path(source) for source in data_sources(data)]


def data_name(data: Data) -> str:
    return " + ".join(map(str, data_paths(data)))


def list_some(items: Iterable[str], most: int = 5, total: int | None = None) -> str:
    """The first few items as indented lines, and how many more there are, of `total` if given."""
    items = list(items)
    total = len(items) if total is None else total
    lines = [f"  {printable(item)}" for item in items[:most]]
    if total > most:
        lines.append(f"  ... and {total - most} more")
    return "\n".join(lines)


def require_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise OodEdgeError(
            f"{path} is over the limit of {limit >> 20:,} MiB. Keep only the labels that you need."
        )


def read_label_file(path: Path, limit: int) -> bytes:
    require_size(path, limit)
    return path.read_bytes()


def read_label_text(path: Path) -> str:
    try:
        return read_label_file(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OodEdgeError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from error


def label_key(label: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form mean one thing."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def loose_key(label: str) -> str:
    """For a name that a person types: `Striped skunk` means the class `striped_skunk`."""
    return re.sub(r"[ _-]+", " ", label_key(label))


def names_good_parts(label: str) -> bool:
    """Whether it is one of the usual names, in any letter case and with any separators."""
    return "".join(filter(str.isalnum, label_key(label))) in _GOOD_PARTS


def unify_labels(samples: list[Sample], classes: Iterable[str] = ()) -> list[Sample]:
    """Spell each class one way: as `classes` does, else as most samples do."""
    counts = class_counts(samples)
    spelling: dict[str, str] = {}
    for label in (*classes, *sorted(counts, key=lambda label: (-counts[label], label))):
        spelling.setdefault(label_key(label), label)
    chosen = {label: spelling[label_key(label)] for label in counts} | {"": ""}
    if all(label == spelled for label, spelled in chosen.items()):
        return samples
    return [
        replace(
            sample,
            label=chosen[sample.label],
            boxes=tuple(replace(box, label=chosen[box.label]) for box in sample.boxes),
        )
        for sample in samples
    ]


def class_counts(samples: Iterable[Sample]) -> dict[str, int]:
    """Images or, where they have any, boxes."""
    return dict(sorted(Counter(label for sample in samples for label in sample.labels).items()))


def without_classes(samples: list[Sample], classes: Iterable[str], name: str) -> list[Sample]:
    """The frames that show none of `classes`: an unboxed object would be learnt as background."""
    unwanted = {label_key(label) for label in classes}
    kept = [s for s in samples if unwanted.isdisjoint(map(label_key, s.labels))]
    if len(kept) < len(samples):
        log.info(
            "%s: left out %d frames that show other classes than --known.",
            name,
            len(samples) - len(kept),
        )
    return kept
