"""Labels in a CSV file: `file,label` and a few more columns, or another tool's export."""

import os
from pathlib import Path

from ood_edge.calibrate.data.formats import own_exports, timelapse
from ood_edge.calibrate.data.formats.layouts import on_disk
from ood_edge.calibrate.data.formats.mentions import SEVERAL, Mention, settle
from ood_edge.calibrate.data.formats.table import (
    has_columns,
    is_yes,
    name_or_none,
    read_header,
    read_rows,
)
from ood_edge.calibrate.data.samples import (
    FIRST_FOLDER,
    LAST_FOLDER,
    DataSource,
    Sample,
    unify_labels,
)
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.media.images import SUFFIXES
from ood_edge.runtime.progress import log

_OPTIONAL = ("group", "site", "reviewed", "audited", "mask")


def read_labels(source: DataSource, labelled: bool) -> list[Sample]:
    named = None if source.labels_from in (FIRST_FOLDER, LAST_FOLDER) else source.labels_from
    plain = [("file", "label")] if labelled else [("file",)]
    choices = [*plain, timelapse.COLUMNS, own_exports.CSV_COLUMNS]
    header = read_header(Path(source), *choices, *([("file",)] if named else []))
    if has_columns(header, *own_exports.CSV_COLUMNS):
        return own_exports.read_csv(source)
    if has_columns(header, *timelapse.COLUMNS):
        return timelapse.read_timelapse(source, header, named, labelled)
    if named and not has_columns(header, named):
        # The option is for every DATA, and an export of `review` is often among them.
        if labelled and not has_columns(header, "reviewed"):
            raise OodEdgeError(
                f"{source} has no column `{named}`. Choose --labels-from among: "
                f"{', '.join(header[:50])}."
            )
        log.info("%s has no column `%s`, so its own labels are read.", source, named)
        named = None
    from_review = has_columns(header, "reviewed", "others")
    return _read_plain(source, named or "label", labelled, from_review)


def _read_plain(source: DataSource, label: str, labelled: bool, from_review: bool) -> list[Sample]:
    path = Path(source)

    def sample(row: dict[str, str]) -> Sample:
        file, mask = (
            os.path.join(path.parent, row[c].replace("\\", "/")) for c in ("file", "mask")
        )
        is_used = (row[label] or not labelled) and not is_video(file)
        if is_used and not on_disk(file):
            raise ValueError(f"{file} does not exist; paths are relative to the CSV")
        site, group = name_or_none(row["site"]), name_or_none(row["group"])
        if site and group:  # Cameras number their bursts independently.
            group = f"{site}/{group}"
        has_mask = os.path.splitext(mask)[1].lower() in SUFFIXES  # Not `yes`, of a face mask.
        return Sample(
            file,
            SEVERAL if row.get("others") else row[label],
            group,
            site,
            reviewed=is_yes(row["reviewed"]),
            mask=mask if has_mask else None,
            audited=is_yes(row["audited"]),
        )

    columns = ("file", label, *_OPTIONAL, *(["others"] if from_review else []))
    # Each row that `review` exports has a label, so even `NA` is one that a person typed.
    as_written = (label,) if from_review else ()
    samples = read_rows(path, columns, ("file",), sample, (label,) if labelled else (), as_written)
    return settle(map(Mention, unify_labels(samples)), source, keep_unlabelled=not labelled)
