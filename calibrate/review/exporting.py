"""People's labels as `DATA`, with a copy of each picture, since cards get reused."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ood_edge.calibrate.conversion.spreadsheet import is_formula
from ood_edge.calibrate.data.formats.coco_writer import write_coco
from ood_edge.calibrate.data.samples import Box, Sample, list_some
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


@dataclass(frozen=True)
class _Copy:
    file: str
    """From the folder of the labels."""
    size_wh: tuple[int, int]
    row: Result
    label: Label

    @property
    def group(self) -> str | None:
        """Frames of one video are near copies, even with no event."""
        return self.row.event or (None if self.row.frame is None else _plain(self.row.source or ""))


def export_labels(results: StrPath, output: StrPath, *, roots: Sequence[StrPath] = ()) -> int:
    """Write a classifier's labels as `.csv`, or a detector's as COCO `.json`.

    The pictures go to `NAME-images` beside it. Any that is lost or has changed is left out.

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
    labelled = _labelled(source, boxed)
    originals.expect(row for row, _ in labelled)
    sources = {source_folder(row) for row, _ in labelled if row.root != row.source}
    require_outside(target, [Path(folder) for folder in (*roots, *sources) if folder])
    require_new_folder(folder)
    with atomic_path(target) as staged, atomic_path(folder) as staged_folder:
        staged_folder.mkdir()
        copies = _copy(labelled, originals, staged_folder, folder.name)
        if boxed:
            write_coco(staged, [(_boxed_sample(copy), copy.size_wh) for copy in copies])
        else:
            _write_csv(copies, staged)
    return len(copies)


def _labelled(results: Path, boxed: bool) -> list[tuple[Result, Label]]:
    with Photos(results) as photos:
        found = [(p.result, p.label) for p in photos.with_labels() if p.label and p.label.decided]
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
        writer.writerow(("file", "label", "group", "reviewed"))
        for copy in copies:
            # A tab keeps a formula as text, and unlike an apostrophe it is trimmed on reading.
            cells = (copy.file, copy.label.label, copy.group, "yes")
            writer.writerow(f"\t{cell}" if is_formula(cell) else cell for cell in cells)


def _boxed_sample(copy: _Copy) -> Sample:
    width, height = copy.row.width or copy.size_wh[0], copy.row.height or copy.size_wh[1]
    boxes = []
    for box in copy.label.boxes or ():
        left, top, right, bottom = box.xyxy_px
        boxes.append(Box(box.label, (left / width, top / height, right / width, bottom / height)))
    return Sample(copy.file, "", copy.group, boxes=tuple(boxes), reviewed=True)
