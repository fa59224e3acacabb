"""Reading back what `convert` wrote, where people's labels stand beside a model's guesses."""

import os
import re
from pathlib import Path

from ood_edge.calibrate.data.formats.mentions import (
    SEVERAL,
    UNIDENTIFIED,
    Filed,
    Mention,
    join_copies,
    settle,
)
from ood_edge.calibrate.data.formats.table import is_yes, read_rows
from ood_edge.calibrate.data.samples import DataSource, Sample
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
    own = ("status", "label", "box_label", "others", "unseen", "event", "camera", "replaced")
    rows = read_rows(path, (*CSV_COLUMNS, *own), (), _parse_row, named=CSV_COLUMNS)
    mentions = [mention for row in rows for mention in row]
    # The paths are as they were typed for `run`, in whichever folder that was.
    tried = [one.sample.path for one in mentions[:: max(1, len(mentions) // _FILES_TRIED)]]
    starts = (path.parent, Path(), path.absolute().parent.parent)
    start = max(starts, key=lambda folder: sum(os.path.isfile(folder / file) for file in tried))
    return settle(
        (one.at(os.path.join(start, one.sample.path)) for one in mentions),
        source,
        picked_by_doubt=True,
        where_files_go="Put it in the folder that `run` was started in.",
    )


def _parse_row(written: dict[str, str]) -> list[Mention]:
    row = {column: _ESCAPED.sub("", cell) for column, cell in written.items()}
    is_guess = row["labelled_by"].lower() != "human"
    file = row["source"].replace("\\", "/")
    if is_yes(row["replaced"]):  # Another photo has that path now.
        file += " (replaced)"
    if is_yes(row["unseen"]):
        labels = [""]
    elif row["status"].lower() != "accept":
        labels = ["" if is_guess else UNIDENTIFIED]
    elif row["others"]:
        labels = [SEVERAL]
    else:
        labels = list(filter(None, (row["label"], row["box_label"]))) or [EMPTY]
    group, site = row["event"] or None, row["camera"] or None
    return [Mention(Sample(file, label, group, site), is_guess) for label in labels if file]


def read_sorted(source: DataSource, files: Filed) -> list[Sample]:
    """A copy that is not where `convert` put it was moved by a person, so it has their label."""

    def parse(row: dict[str, str]) -> tuple[tuple[str, ...], dict[str, str]]:
        row = {column: _ESCAPED.sub("", cell) for column, cell in row.items()}
        return tuple(row["file"].replace("\\", "/").split("/")), row

    listed = dict(read_rows(Path(source) / SORTED, SORTED_COLUMNS, SORTED_COLUMNS[:2], parse))
    by_ending = {parts[1:]: row for parts, row in listed.items()}
    mentions = []
    for path, folders in files.items():
        parts = (*folders, os.path.basename(path))
        is_unseen = parts in listed and is_yes(listed[parts]["unseen"])
        label = "" if not folders or folders[0] == NEEDS_REVIEW or is_unseen else folders[0]
        is_guess = parts in listed and listed[parts]["labelled_by"].lower() != "human"
        row = listed.get(parts) or by_ending.get(parts[1:], {})
        sample = Sample(path, label, row.get("event") or None, row.get("camera") or None)
        mentions.append(Mention(sample, is_guess))
    return settle(join_copies(mentions), source, picked_by_doubt=True)
