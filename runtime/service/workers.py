"""The threads that score, and whether the backend under them still works."""

import asyncio
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.scorer import Scorer

_CHECK_EVERY_S = 0.25


class Workers:
    """A thread that has spent `hang_s` on one image counts as hung. Nothing can interrupt it."""

    def __init__(self, scorer: Scorer, count: int, hang_s: float) -> None:
        self._scorer, self._count, self._hang_s = scorer, count, hang_s
        self._pool = ThreadPoolExecutor(count)
        self._busy_since: dict[int, float] = {}
        """By thread."""
        self._failure = LastingFault()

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
        return sum(now - start > self._hang_s for start in self._busy_since.copy().values())

    async def score(self, image: bytes, part_id: str | None) -> Result:
        """Raises `BackendError` if the backend fails, or hangs so that no result can come."""
        try:
            result = await self._score(image, part_id)
        except BackendError as error:
            self._failure.begin("%s", error)
            raise
        if result.status != "error":
            self._failure.end("The backend is scoring again.")
        return result

    async def _score(self, image: bytes, part_id: str | None) -> Result:
        if self.hung < self._count:
            job = self._pool.submit(self._work, image, part_id)
            answer, deadline = asyncio.wrap_future(job), math.inf
            while self.hung < self._count and time.monotonic() < deadline:
                await asyncio.wait([answer], timeout=_CHECK_EVERY_S)
                if answer.done():
                    return answer.result()
                if job.running():
                    deadline = min(deadline, time.monotonic() + self._hang_s)
            answer.cancel()
        raise BackendError(
            f"The backend has not answered for {self._hang_s:g} s. Restart the service."
        )

    def _work(self, image: bytes, part_id: str | None) -> Result:
        self._busy_since[threading.get_ident()] = time.monotonic()
        try:
            return self._scorer.score(image, part_id)
        finally:
            del self._busy_since[threading.get_ident()]
