"""The verdicts of the present shift, by this machine's clock."""

from collections import Counter
from datetime import datetime, time, timedelta, timezone

from ood_edge.runtime.results.row import Digest, Result


def shift_start(starts: list[time], now: datetime) -> datetime:
    """The latest of `starts`, today or yesterday, that `now` has reached."""
    days = now.date(), now.date() - timedelta(days=1)
    times = (datetime.combine(day, start) for day in days for start in starts)
    return max(one for one in times if one <= now)


class Shift:
    def __init__(self, starts: list[time]) -> None:
        self._starts = starts
        self._begin(shift_start(starts, datetime.now()))

    def _begin(self, start: datetime) -> None:
        self.start = start
        self._start_utc = start.astimezone(timezone.utc).isoformat(timespec="milliseconds")
        self.verdicts: Counter[str] = Counter()
        self._last: Result | Digest | None = None

    def keep_up(self) -> None:
        if (start := shift_start(self._starts, datetime.now())) != self.start:
            self._begin(start)

    def count(self, row: Result | Digest) -> None:
        """A part's rows follow one another, and the last stands. A source's fault is no part."""
        if row.verdict is None or row.repeat or row.processed_at < self._start_utc:
            return
        last = self._last
        if row.inspection is None:
            if row.verdict == "error":
                return
        elif last and last.verdict and last.inspection == row.inspection:
            self.verdicts[last.verdict] -= 1
        self.verdicts[row.verdict] += 1
        self._last = row
