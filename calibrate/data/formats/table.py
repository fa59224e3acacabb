"""CSV files, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ood_edge.calibrate.data.samples import MAX_ROWS, list_some, require_size
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

T = TypeVar("T")

MAX_CSV_BYTES = 512 * 2**20
MAX_LINE_CHARACTERS = 1_000_000

# In order of preference, as `column_key` spells them.
# `camera` is no site: several may see one part.
_OTHER_NAMES = {
    "file": ("filepath", "imagepath", "filename", "imagefile", "imagename", "image", "path"),
    "label": ("species", "class", "classname", "category", "commonname", "scientificname"),
    "group": ("groupid", "seqid", "sequenceid", "burst", "burstid", "eventid", "event", "partid"),
    "site": ("siteid", "sitename", "locationid", "deploymentid"),
    "mask": ("maskpath", "maskfile", "maskfilename", "maskname"),
}
_NO_VALUE = re.compile(
    r"#?n/?a|<na>|nan|null|\\N|-+|\?|#(value|ref|div/0|num|null|spill)!|#name\?", re.IGNORECASE
)
"""What R, pandas, databases, spreadsheets and people write in an empty cell."""
_NO = ("", "no", "n", "false", "f", "0", "0.0")
_HEADER_WITHIN_LINES = 50


def name_or_none(cell: str) -> str | None:
    """`none` is a fair name for a class, but for no site or group."""
    if cell.lower() in ("", "none"):
        return None
    return re.sub(r"^(\d+)\.0$", r"\1", cell)  # pandas writes 7 as 7.0 in a column with gaps.


def is_yes(cell: str) -> bool:
    return cell.lower() not in _NO


def read_header(path: Path, *choices: tuple[str, ...]) -> list[str]:
    """The names in the first row that has all the columns of one of `choices`."""
    return _find_header(path, _lines(path), choices)[2]


def has_columns(header: list[str], *columns: str) -> bool:
    keys = [column_key(name) for name in header]
    return all(_name_in(keys, column) for column in columns)


def read_rows(
    path: Path,
    columns: tuple[str, ...],
    required: tuple[str, ...],
    parse: Callable[[dict[str, str]], T],
    named: tuple[str, ...] = (),
    as_written: tuple[str, ...] = (),
) -> list[T]:
    """Parse each row of a CSV as people save it. `parse` rejects one by raising `ValueError`.

    Args:
        required: the columns that every row must fill.
        named: further columns that the header must have.
        as_written: columns in which `NA`, `-` and their like are names, and no empty cell.
    """
    lines = _lines(path)
    start, delimiter, header = _find_header(path, lines, [(*required, *named)])
    places = _place_columns(path, header, columns)
    parsed, problems = [], []
    for number, cells in _rows(path, lines, start, delimiter):
        written = dict.fromkeys(columns, "")
        written.update((column, cells[at]) for column, at in places.items() if at < len(cells))
        row = {
            column: "" if column not in as_written and _NO_VALUE.fullmatch(cell) else cell
            for column, cell in written.items()
        }
        if not any(row.values()):
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"more cells than the header; quote the cell with {delimiter!r}")
            for column in required:
                if not row[column]:
                    instead = f", only {written[column]}" if written[column] else ""
                    raise ValueError(f"no {column}{instead}; fill it in or delete the row")
            parsed.append(parse(row))
        except ValueError as error:
            problems.append(f"line {number}: {error}")
    if problems:
        raise OodEdgeError(f"{path} has rows that cannot be used:\n{list_some(problems)}")
    return parsed


def other_columns(path: Path, columns: tuple[str, ...], required: tuple[str, ...]) -> list[str]:
    """The names in the header that are none of `columns`."""
    known = set(map(column_key, columns))
    header = read_header(path, required)
    return [name for name in header if column_key(name) and column_key(name) not in known]


def _lines(path: Path) -> Iterator[str]:
    """The file's lines, once a quick first pass has found it to be text, and within the limits."""
    require_size(path, MAX_CSV_BYTES)
    with path.open(encoding="utf-8-sig") as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), "")):
                if number > MAX_ROWS or len(line) == MAX_LINE_CHARACTERS:
                    raise OodEdgeError(
                        f"{path} is over the limit of {MAX_ROWS:,} rows, of "
                        f"{MAX_LINE_CHARACTERS:,} characters each. Keep only those that you need."
                    )
        except UnicodeDecodeError as error:
            raise OodEdgeError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        file.seek(0)
        yield from file


def column_key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.lower())


def _name_in(keys: list[str], column: str) -> str | None:
    return next(
        (key for key in (column_key(column), *_OTHER_NAMES.get(column, ())) if key in keys), None
    )


def _find_header(
    path: Path, lines: Iterator[str], choices: Sequence[tuple[str, ...]]
) -> tuple[int, str, list[str]]:
    """The number of lines up to and including the header, the delimiter, and the column names."""
    first = ""
    for number, line in zip(range(1, _HEADER_WITHIN_LINES + 1), lines, strict=False):
        first = first or line.strip()[:80]
        for delimiter in ",;\t|":
            reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(reader, [])]
            if any(has_columns(names, *required) for required in choices):
                return number, delimiter, names
    raise OodEdgeError(
        f"{path} needs a header row with the columns {' and '.join(choices[0])}, but starts "
        f"with {first!r}. Add one, or rename the columns, and save it as 'CSV UTF-8'."
    )


def _place_columns(path: Path, header: list[str], columns: tuple[str, ...]) -> dict[str, int]:
    keys = [column_key(name) for name in header]
    places = {}
    for column in columns:
        if key := _name_in(keys, column):
            places[column] = keys.index(key)
            name = header[places[column]]
            if keys.count(key) > 1:
                raise OodEdgeError(f"{path} has two `{name}` columns. Rename one.")
            if key != column_key(column):
                log.info("%s: reading the column `%s` as `%s`.", path, name, column)
    return places


def _rows(
    path: Path, lines: Iterator[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = start + 1
    try:
        for cells in reader:
            yield first_line, [cell.strip("\0").strip() for cell in cells]
            first_line = start + reader.line_num + 1
    except csv.Error as error:
        raise OodEdgeError(f"{path}, line {first_line}: {error}. Check its quotes.") from error
