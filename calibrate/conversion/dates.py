"""Dates with the year last, as spreadsheets save them."""

import re
from collections.abc import Iterable
from typing import Literal

Order = Literal["day first", "month first"]

_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?(.*)")
_MONTHS = 12


def order_of(cells: Iterable[str]) -> Order | None:
    """A number that cannot be a month shows it. None if there is none, or if the cells disagree."""
    dates = list(filter(None, map(_YEAR_LAST.fullmatch, cells)))
    is_day_first = any(int(date[1]) > _MONTHS for date in dates)
    is_month_first = any(int(date[2]) > _MONTHS for date in dates)
    if is_day_first == is_month_first:
        return None
    return "day first" if is_day_first else "month first"


def with_year_first(cell: str, order: Order | None) -> str:
    """Raises `ValueError` if the date could be read in two ways."""
    if not (date := _YEAR_LAST.fullmatch(cell)):
        return cell
    first, second, year, rest = date.groups()
    if order is None and int(first) != int(second):
        raise ValueError("the table does not show whether the day or the month comes first")
    month, day = (second, first) if order == "day first" else (first, second)
    return f"{year}-{month:0>2}-{day:0>2}{rest}"
