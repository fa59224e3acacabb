"""Figures as text, the same in the terminal and on the page."""

from ood_edge.calibrate.evaluation.metrics import Interval

MISSING = "-"


def points(value: float | None, decimals: int = 1) -> str:
    """A share out of 100. Only none shows as 0, and only all as 100."""
    if value is None:
        return MISSING
    step = 10.0**-decimals
    shown = min(max(100 * value, step), 100 - step) if 0 < value < 1 else 100 * value
    return f"{shown:.{decimals}f}"


def percent(value: float | None) -> str:
    return MISSING if value is None else f"{points(value)}%"


def rounded(value: float, like: float | None = None) -> str:
    """For sentences: a decimal only if the value, or `like`, is near 0 or 1."""
    middling = 0.1 <= (value if like is None else like) <= 0.9 and 0.01 <= value <= 0.99
    return f"{points(value, 0 if middling else 1).removesuffix('.0')}%"


def rate(value: float) -> str:
    """A setting, as it was given. A rate that was worked out keeps three digits."""
    return f"{100 * value:g}%" if round(value, 6) == value else f"{100 * value:.3g}%"


def span(interval: Interval | None) -> str:
    return MISSING if interval is None else f"{points(interval[0])} to {points(interval[1])}"


def guess(label: str | None) -> str:
    return MISSING if label is None else label or "(no box)"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
