"""Whether a camera's clock can be believed."""

from datetime import datetime, timedelta

SLACK = timedelta(days=2)
"""More than any two time zones differ by."""

_UNSET_BEFORE = "2002"
"""Cameras that lose their time fall back to 1970, 1980, 2000 or 2001."""


def is_plausible(captured_at: str, now: datetime | None) -> bool:
    """`now` is None if this machine's own clock is wrong."""
    return _UNSET_BEFORE < captured_at < ((now + SLACK).isoformat() if now else "9999")
