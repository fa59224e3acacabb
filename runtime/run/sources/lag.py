"""How old a camera's frame is. After a stall, a stream delivers the past as fast as it can."""

import math

SETTLE_S = 0.5
"""A stream begins with what was buffered while connecting."""

_DRIFT = 0.001
"""How much slower than this machine's a camera's clock may run."""
_BEHIND_S = 0.5


class Lag:
    """Compares each frame with the quickest so far. The delay that all frames share is unknown."""

    def __init__(self) -> None:
        self._first = self._latest = self._on_time = math.nan
        self._least_s = math.inf

    def of(self, stamp_s: float | None, arrived: float) -> float:
        """How much longer than the quickest this frame took, by its time stamp."""
        if math.isnan(self._first):
            self._first = self._latest = self._on_time = arrived
        behind_s = 0.0
        if stamp_s is not None:
            allowed_s = self._least_s + _DRIFT * (arrived - self._latest)
            self._least_s = min(allowed_s, arrived - stamp_s)
            behind_s = arrived - stamp_s - self._least_s
        self._latest = arrived
        if behind_s < _BEHIND_S:
            self._on_time = arrived
        return math.inf if arrived - self._first < SETTLE_S else behind_s

    @property
    def behind_for_s(self) -> float:
        """For how long every frame has been far behind."""
        return self._latest - self._on_time
