"""Inspection numbers, none of which is given twice."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ood_edge.runtime.storage import atomic_path

_BLOCK = 1000
_MOST_UNRECORDED = 100
"""That a kill or a power cut may have cost."""


def inspection_numbers(last_recorded: int, results: Path | None) -> Iterator[int]:
    """They begin at a new thousand, past any that the last run gave out but did not record.

    Args:
        results: given, the first number is noted beside it, for a run that records nothing at all.
    """
    note, last = results and results.with_name(f"{results.name}.inspection"), last_recorded
    if note:
        with suppress(OSError, ValueError):
            last = max(last, int(note.read_text(encoding="ascii")))
    first = ((last + _MOST_UNRECORDED) // _BLOCK + 1) * _BLOCK + 1 if last else 1
    if note:
        # A full disk is reported by the record, and no part passes meanwhile.
        with suppress(OSError), atomic_path(note) as staged:
            staged.write_text(f"{first}\n", encoding="ascii")
    return count(first)
