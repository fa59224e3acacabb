"""Whether the backend still works, whichever source's thread is using it."""

import math
import threading
import time
from collections.abc import Callable

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.run.record.sighting import Sighting

HUNG_AFTER_S = 30.0


class Health:
    """A thread that has spent `hang_s` on one image counts as hung. Nothing can interrupt it."""

    def __init__(self) -> None:
        self.hang_s = HUNG_AFTER_S
        self._busy_since: dict[int, float] = {}
        """By thread."""
        self._failure = LastingFault()

    def watch(self, score: Callable[[], Sighting]) -> Sighting:
        self._busy_since[threading.get_ident()] = time.monotonic()
        try:
            sighting = score()
        except BackendError as error:
            self._failure.begin("%s", error)
            raise
        finally:
            del self._busy_since[threading.get_ident()]
        if sighting.result and not sighting.failed:
            self._failure.end("The backend is scoring again.")
        return sighting

    @property
    def oldest_start(self) -> float:
        """When scoring began on the oldest image that is still with a thread."""
        return min(self._busy_since.copy().values(), default=math.inf)

    @property
    def has_failed(self) -> bool:
        """The backend failed, and has scored no image since."""
        return self._failure.is_on

    @property
    def hung(self) -> int:
        """How many threads are."""
        now = time.monotonic()
        return sum(now - start > self.hang_s for start in self._busy_since.copy().values())

    @property
    def is_down(self) -> bool:
        return self.has_failed or self.hung > 0
