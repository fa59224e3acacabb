"""Tables as plain text."""

from collections.abc import Sequence

from ood_edge.runtime.printable import printable

ROWS_SHOWN = 12


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(indent + line for line in lines)


def some_rows(rows: list[list[str]]) -> list[list[str]]:
    if len(rows) <= ROWS_SHOWN + 1:
        return rows
    more = [""] * len(rows[0])
    more[0] = f"  {len(rows) - ROWS_SHOWN} more in --json"
    return [*rows[:ROWS_SHOWN], more]
