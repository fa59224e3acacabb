"""CSV files. Labels have the columns `file` and `label`, and optionally a few more."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ood_edge.calibrate.data.samples import Sample, list_some, read_label_text
from ood_edge.runtime.errors import OodEdgeError

T = TypeVar("T")

_COLUMNS = ("file", "label", "group", "site", "reviewed")
_HEADER_WITHIN_LINES = 50


def read_table(path: Path, labelled: bool) -> list[Sample]:
    def sample(row: dict[str, str]) -> Sample:
        file = os.path.join(path.parent, row["file"].replace("\\", "/"))
        if not os.path.isfile(file):
            raise ValueError(f"{file} does not exist; paths are relative to the CSV")
        site, group = row["site"] or None, row["group"] or None
        # Cameras number their bursts independently, so a group belongs to its site.
        group = f"{site}/{group}" if site and group else group
        reviewed = row["reviewed"].lower() not in ("", "no", "n", "false", "0")
        return Sample(file, row["label"], group, site, reviewed=reviewed)

    return read_rows(path, _COLUMNS, _COLUMNS[: 1 + labelled], sample)


def read_rows(
    path: Path,
    columns: tuple[str, ...],
    required: tuple[str, ...],
    parse: Callable[[dict[str, str]], T],
) -> list[T]:
    """Parse each row of a CSV as people save it. `parse` rejects one by raising `ValueError`."""
    lines = io.StringIO(read_label_text(path), newline=None).readlines()
    start, delimiter, header = _find_header(path, lines, columns, required)
    parsed, problems = [], []
    for number, cells in _rows(path, lines, start, delimiter):
        found = dict(zip(header, cells, strict=False))
        row = {column: found.get(column.lower(), "") for column in columns}
        if not any(row.values()):
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"more cells than the header; quote the cell with {delimiter!r}")
            if empty := [column for column in required if not row[column]]:
                raise ValueError(f"no {empty[0]}; fill it in or delete the row")
            parsed.append(parse(row))
        except ValueError as error:
            problems.append(f"line {number}: {error}")
    if problems:
        raise OodEdgeError(f"{path} has rows that cannot be used:\n{list_some(problems)}")
    return parsed


def _find_header(
    path: Path, lines: list[str], columns: tuple[str, ...], required: tuple[str, ...]
) -> tuple[int, str, list[str]]:
    """The number of lines up to and including the header, the delimiter, and the column names."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [cell.strip().lower() for cell in cells]
            if all(column.lower() in names for column in required):
                if twice := [column for column in columns if names.count(column.lower()) > 1]:
                    raise OodEdgeError(f"{path} has two `{twice[0]}` columns. Rename one.")
                return number, delimiter, names
    found = lines[0].strip()[:80] if lines else ""
    raise OodEdgeError(
        f"{path} needs a header row with the columns {' and '.join(required)}, but starts "
        f"with {found!r}. Add one, or rename the columns, and save it as 'CSV UTF-8'."
    )


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    first_line = start + 1
    try:
        for cells in reader:
            yield first_line, [cell.strip() for cell in cells]
            first_line = start + reader.line_num + 1
    except csv.Error as error:
        raise OodEdgeError(f"{path}, line {first_line}: {error}. Check its quotes.") from error
