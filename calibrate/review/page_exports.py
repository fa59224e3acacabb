"""Exporting from the page, which names no path: each file goes beside the results."""

import logging
from itertools import count
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Literal, NamedTuple

from ood_edge.calibrate.conversion import convert
from ood_edge.calibrate.review.exporting import export_labels
from ood_edge.calibrate.review.reviewing import Review
from ood_edge.runtime.progress import log

Kind = Literal["training", "events", "camtrapr", "csv"]

_MOST_WARNINGS = 100


class Exported(NamedTuple):
    files: list[str]
    warnings: list[str]


def export(review: Review, kind: Kind) -> Exported:
    """It only reads the results and labels from their files, so any thread may call it."""
    notes, stem = BufferingHandler(_MOST_WARNINGS), review.path.name.removesuffix(".jsonl")
    notes.setLevel(logging.WARNING)
    log.addHandler(notes)
    try:
        if kind == "training":
            boxed = {
                label.boxes is not None
                for label in list(review.file.labels.values())
                if label.decided
            }
            files = []
            for suffix in [".json" if has_boxes else ".csv" for has_boxes in boxed] or [".csv"]:
                files.append(_unused(review.path.with_name(f"reviewed{suffix}")))
                export_labels(review.path, files[-1], roots=review.roots)
        else:
            files = [_unused(review.path.with_name(f"{stem}-{kind}.csv"))]
            convert(review.path, kind, files[0])
    finally:
        log.removeHandler(notes)
    return Exported(
        [str(file.absolute()) for file in files], [n.getMessage() for n in notes.buffer]
    )


def _unused(path: Path) -> Path:
    """`path`, or the first of `NAME-2`, `NAME-3` and so on that is free with its images' folder."""
    stems = (path.stem if number == 1 else f"{path.stem}-{number}" for number in count(1))
    return next(
        path.with_stem(stem)
        for stem in stems
        if not path.with_stem(stem).exists() and not path.with_name(f"{stem}-images").exists()
    )
