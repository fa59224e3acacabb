"""How old a camera's frame is. After a stall, a stream delivers the past as fast as it can."""

import math

_SETTLE_S, _CATCHING_UP_S = 0.5, 0.05
"""A stream begins with what was buffered while connecting. It has settled once it gains no more
than the second in the time of the first."""
_DRIFT = 0.001
"""How much slower than this machine's a camera's clock may run."""
_FAR_BEHIND_S = 0.5


class Lag:
    """Compares each frame with the quickest so far. The delay that all frames share is unknown."""

    def __init__(self) -> None:
        self._least_s = self._steady_s = math.inf
        self._latest = self._on_time = self._steady_since = 0.0
        self._has_settled = False

    def of(self, stamp_s: float | None, arrived: float) -> float:
        """How much longer than the quickest this frame took, by its time stamp."""
        behind_s = 0.0
        if stamp_s is not None:
            allowed_s = self._least_s + _DRIFT * (arrived - self._latest)
            self._least_s = min(allowed_s, arrived - stamp_s)
            behind_s = arrived - stamp_s - self._least_s
        self._latest = arrived
        if behind_s < _FAR_BEHIND_S:
            self._on_time = arrived
        if not self._steady_since or self._least_s < self._steady_s - _CATCHING_UP_S:
            self._steady_s, self._steady_since = self._least_s, arrived
        self._has_settled |= arrived - self._steady_since >= _SETTLE_S
        return behind_s if self._has_settled else math.inf

    @property
    def behind_for_s(self) -> float:
        """For how long every frame has been far behind."""
        return self._latest - self._on_time
