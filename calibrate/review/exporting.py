"""People's labels as `DATA`, with a copy of each picture, since cards get reused."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ood_edge.calibrate.conversion.spreadsheet import is_formula
from ood_edge.calibrate.data.formats.coco_writer import write_coco
from ood_edge.calibrate.data.samples import Box, Sample, list_some
from ood_edge.calibrate.review.audit import camera_of, group_of
from ood_edge.calibrate.review.fairness import fair_frames
from ood_edge.calibrate.review.originals import Originals
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.labels import Label, labels_path
from ood_edge.runtime.media.images import read_size
from ood_edge.runtime.progress import log, track
from ood_edge.runtime.results.history import source_folder
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    require_absent,
    require_new_folder,
    require_outside,
)

_COLUMNS = ("file", "label", "group", "reviewed", "site", "audited", "count", "others")


@dataclass(frozen=True)
class _Copy:
    file: str
    """From the folder of the labels."""
    size_wh: tuple[int, int]
    row: Result
    label: Label
    is_fair: bool = False


def export_labels(results: StrPath, output: StrPath, *, roots: Sequence[StrPath] = ()) -> int:
    """Write a classifier's labels as `.csv`, or a detector's as COCO `.json`.

    The pictures go to `NAME-images` beside it. Any that is lost or has changed is left out. Events
    become groups, and cameras sites. Each frame is marked `audited` if it is fair, else `reviewed`.

    Args:
        roots: where the folders that `run` was given are now, if they have moved.

    Returns:
        The number of frames written.
    """
    source, target = Path(results), Path(output)
    folder = target.with_name(f"{_plain(target.stem)}-images") if target.stem else target
    if target.suffix.lower() not in (".csv", ".json"):
        raise OodEdgeError(f"Name {target} .csv for a classifier, or .json for a detector.")
    require_absent(target)
    originals, boxed = Originals(source, roots), target.suffix.lower() == ".json"
    with Photos(source) as photos:
        answered = [(photo.result, photo.label) for photo in photos.with_labels() if photo.label]
    labelled = _to_teach(answered, source, boxed)
    originals.expect(row for row, _ in labelled)
    sources = {source_folder(row) for row, _ in labelled if row.root != row.source}
    require_outside(target, [Path(folder) for folder in (*roots, *sources) if folder])
    require_new_folder(folder)
    with atomic_path(target) as staged, atomic_path(folder) as staged_folder:
        staged_folder.mkdir()
        copies = _copy(labelled, originals, staged_folder, folder.name)
        fair = fair_frames(source, answered, {copy.row.id for copy in copies})
        copies = [replace(copy, is_fair=copy.row.id in fair) for copy in copies]
        if boxed:
            write_coco(staged, [(_boxed_sample(copy), copy.size_wh) for copy in copies])
        else:
            _write_csv(copies, staged)
    _say_how_fair(copies, source)
    return len(copies)


def _say_how_fair(copies: list[_Copy], results: Path) -> None:
    if chosen := sum(not copy.is_fair for copy in copies):
        log.info("A model's doubt chose %d of the frames, so they can only train.", chosen)
    if fair := len(copies) - chosen:
        log.info("%d of the frames are a fair sample, so they can calibrate too.", fair)
    else:
        log.info("For frames that can calibrate too, label an audit: ood-edge audit %s", results)


def _to_teach(
    answered: list[tuple[Result, Label]], results: Path, boxed: bool
) -> list[tuple[Result, Label]]:
    found = [(row, label) for row, label in answered if label.decided and not label.unseen]
    if unseen := sum(label.unseen for _, label in answered):
        log.warning(
            "Left out %d frames of labelled visits, in which no animal was found. They can teach "
            "the next model what is empty: choose Frames on the review page, and label them all.",
            unseen,
        )
    if not found:
        raise OodEdgeError(
            f"{labels_path(results)} has no labels for these results. Make some with "
            f"`ood-edge review {results}`."
        )
    wanted = [(row, label) for row, label in found if (label.boxes is not None) == boxed]
    others = "a classifier's. Export to a .csv" if boxed else "a detector's. Export to a .json"
    if not wanted:
        raise OodEdgeError(f"The labels of {results} are {others} file.")
    if len(wanted) < len(found):
        log.warning("Left out %d labels that are %s file too.", len(found) - len(wanted), others)
    return wanted


def _copy(
    labelled: list[tuple[Result, Label]], originals: Originals, staged: Path, folder: str
) -> list[_Copy]:
    copies, lost = [], []
    for row, label in track(labelled, "Copying pictures", len(labelled)):
        was = Path(row.source or "image")
        suffix = was.suffix[:8] if row.frame is None else ".jpg"
        path = staged / _plain(f"{was.stem[:40]}-{row.id}{suffix}")
        try:
            path.write_bytes(originals.read(row))
            copies.append(_Copy(f"{folder}/{path.name}", read_size(path)[0], row, label))
        except ImageError as error:
            path.unlink(missing_ok=True)
            lost.append(f"{row.source}: {error}")
    if not copies:
        raise OodEdgeError(f"None of the labelled pictures can be found:\n{list_some(lost)}")
    if lost:
        log.warning("Left out %d labelled frames with no picture:\n%s", len(lost), list_some(lost))
    return copies


def _plain(name: str) -> str:
    """A name that every file system and label format takes as it is."""
    return re.sub(r"[^\w.-]|^[.-]", "_", name)


def _write_csv(copies: list[_Copy], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(_COLUMNS)
        for copy in copies:
            # A tab keeps a formula as text, and unlike an apostrophe it is trimmed on reading.
            writer.writerow(f"\t{cell}" if is_formula(cell) else cell for cell in _cells(copy))


def _cells(copy: _Copy) -> tuple[str | int | None, ...]:
    row, label = copy.row, copy.label
    reviewed, audited = ("no", "yes") if copy.is_fair else ("yes", "no")
    others = "; ".join(f"{o.label} ({o.count})" if o.count else o.label for o in label.others)
    place = group_of(row), reviewed, camera_of(row), audited
    return copy.file, label.label, *place, label.count, others


def _boxed_sample(copy: _Copy) -> Sample:
    width, height = copy.row.width or copy.size_wh[0], copy.row.height or copy.size_wh[1]
    boxes = []
    for box in copy.label.boxes or ():
        left, top, right, bottom = box.xyxy_px
        boxes.append(Box(box.label, (left / width, top / height, right / width, bottom / height)))
    group, site = group_of(copy.row), camera_of(copy.row) or None
    return Sample(copy.file, "", group, site, tuple(boxes), not copy.is_fair, audited=copy.is_fair)
