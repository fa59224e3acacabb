"""Reading back what `convert` wrote, where people's labels stand beside a model's guesses."""

import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from ood_edge.calibrate.data.formats.layouts import on_disk
from ood_edge.calibrate.data.formats.mentions import (
    SEVERAL,
    UNIDENTIFIED,
    Filed,
    Mention,
    join_copies,
    settle,
)
from ood_edge.calibrate.data.formats.table import is_yes, read_rows
from ood_edge.calibrate.data.samples import DataSource, Sample, label_key
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import EMPTY, NEEDS_REVIEW

CSV_COLUMNS = ("source", "labelled_by", "model_label")
"""They mark the table of `--to csv`."""
SORTED = "sorted.csv"
SORTED_COLUMNS = ("file", "labelled_by", "unseen", "event", "camera")
"""`--to folders` lists its copies there."""

_ESCAPED = re.compile(r"^'(?=\s*[=+@-])")
_FILES_TRIED = 200


def read_csv(source: DataSource) -> list[Sample]:
    """A frame has a row for each of its boxes."""
    path = Path(source)
    named = (*CSV_COLUMNS, "status", "label")
    own = ("box_label", "others", "unseen", "event", "camera", "replaced")
    rows = read_rows(path, (*named, *own), ("labelled_by",), _parse_row, named)
    mentions = [mention for row in rows for mention in row]
    # The paths are as they were typed for `run`, in whichever folder that was.
    tried = [one.sample.path for one in mentions[:: max(1, len(mentions) // _FILES_TRIED)]]
    starts = (path.parent, Path(), path.absolute().parent.parent)
    start = max(starts, key=lambda folder: sum(bool(on_disk(str(folder / file))) for file in tried))
    return settle(
        (one.at(os.path.join(start, one.sample.path)) for one in mentions),
        source,
        picked_by_doubt=True,
        where_files_go="Put it in the folder that `run` was started in.",
    )


def _parse_row(written: dict[str, str]) -> list[Mention]:
    row = _unescaped(written)
    is_guess = _is_guess(row)
    file = row["source"].replace("\\", "/")
    if is_yes(row["replaced"]):  # Another photo has that path now.
        file += " (replaced)"
    if is_yes(row["unseen"]):
        labels = [""]
    elif _choice(row, "status", ("accept", "review", "error")) != "accept":
        labels = ["" if is_guess else UNIDENTIFIED]
    elif row["others"]:
        labels = [SEVERAL]
    else:
        no_box = "" if row["model_label"] else EMPTY  # Only a detector's frames have no label.
        labels = list(filter(None, (row["label"], row["box_label"]))) or [no_box]
    group, site = row["event"] or None, row["camera"] or None
    return [Mention(Sample(file, label, group, site), is_guess) for label in labels if file]


class _Copy(NamedTuple):
    folder: str
    inner: str
    """The rest of its path."""
    is_guess: bool
    is_unseen: bool
    event: str | None
    camera: str | None


def read_sorted(source: DataSource, files: Filed) -> list[Sample]:
    """A copy that a person moved has their label. Renaming its whole folder is no move."""
    table = Path(source) / SORTED
    copies = read_rows(table, SORTED_COLUMNS, SORTED_COLUMNS[:2], _parse_copy)
    if not copies:
        raise OodEdgeError(f"{table} lists no copies. Convert again, or delete it.")
    places = {(copy.folder, copy.inner): copy for copy in copies}
    by_inner = {copy.inner: copy for copy in copies}
    folders_left = {NEEDS_REVIEW, *map(_composed, os.listdir(source))}
    mentions, moved = [], 0
    for path, folders in files.items():
        label = "".join(folders[:1])
        inner = _composed("/".join((*folders[1:], os.path.basename(path))))
        copy = places.get((_composed(label), inner)) or by_inner.get(inner)
        is_in_place = copy and (copy.folder == _composed(label) or copy.folder not in folders_left)
        if label == NEEDS_REVIEW or (copy and is_in_place and copy.is_unseen):
            label = ""
        sample = Sample(path, label, copy and copy.event, copy and copy.camera)
        mentions.append(Mention(sample, bool(copy and is_in_place and copy.is_guess)))
        moved += bool(label and not is_in_place)
    if moved:
        log.info("%s: %d copies were moved or added, so they have your labels.", source, moved)
    return settle(join_copies(mentions), source, picked_by_doubt=True)


def _parse_copy(written: dict[str, str]) -> _Copy:
    row = _unescaped(written)
    folder, _, inner = _composed(row["file"]).replace("\\", "/").partition("/")
    event, camera = row["event"] or None, row["camera"] or None
    return _Copy(folder, inner, _is_guess(row), is_yes(row["unseen"]), event, camera)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _unescaped(row: dict[str, str]) -> dict[str, str]:
    return {column: _ESCAPED.sub("", cell) for column, cell in row.items()}


def _is_guess(row: dict[str, str]) -> bool:
    return _choice(row, "labelled_by", ("human", "machine")) == "machine"


def _choice(row: dict[str, str], column: str, choices: tuple[str, ...]) -> str:
    if (cell := label_key(row[column])) not in choices:
        raise ValueError(f"{column} is {row[column]!r}; make it one of {', '.join(choices)}")
    return cell
