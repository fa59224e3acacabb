"""Finding a part in the record."""

from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatchcase

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.results.file import ResultsReader
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath


def find_part(results: StrPath, part_id: str) -> Iterator[Result]:
    """Every row with this `part_id`, oldest first. In it, `*` stands for any text."""
    pattern, is_found = part_id.replace("[", "[[]").replace("?", "[?]"), False
    with closing(ResultsReader(results)) as reader:
        for position, digest in reader.scan():
            is_wanted = digest.part_id is not None and fnmatchcase(digest.part_id, pattern)
            if is_wanted and (row := reader.row_at(position)):
                is_found = True
                yield row
    if not is_found:
        raise OodEdgeError(f"{results} has no part {part_id}. To widen the search, add a *.")
