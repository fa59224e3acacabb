"""Requests as a source of parts, with threads of their own to score them."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.run.engine import Engine
from ood_edge.runtime.run.part_types import PartType, View
from ood_edge.runtime.run.parts import Part

_CHECK_EVERY_S = 0.25


class Requests:
    def __init__(self, engine: Engine, workers: int) -> None:
        self._engine, self._workers = engine, workers
        self._pool = ThreadPoolExecutor(workers)

    async def inspect(
        self, image: bytes, part_type: PartType, view: View, part_id: str | None
    ) -> Part:
        """Its part, which has its outcome unless other views are still to be sent.

        Raises:
            BackendError: if the backend fails, or hangs so that no result can come.
        """
        frame = Frame(id=random_id(), source=None, root=None, image=lambda: image)
        part = self._engine.gather(part_type, part_id, view, frame, is_awaited=True)
        await self._score(part, view)
        if not part.outcome.done() and (part.fault or not part.missing):
            await asyncio.wait([asyncio.wrap_future(part.outcome)], timeout=self._hang_s)
        return part

    @property
    def _hang_s(self) -> float:
        return self._engine.health.hang_s

    @property
    def _has_a_free_thread(self) -> bool:
        return self._engine.health.hung < self._workers

    async def _score(self, part: Part, view: View) -> None:
        if self._has_a_free_thread:
            job = self._pool.submit(self._engine.inspect, part, view)
            answer, deadline = asyncio.wrap_future(job), math.inf
            while self._has_a_free_thread and time.monotonic() < deadline:
                await asyncio.wait([answer], timeout=_CHECK_EVERY_S)
                if answer.done():
                    return answer.result()
                if job.running():
                    deadline = min(deadline, time.monotonic() + self._hang_s)
            answer.cancel()
        fault = f"the backend has not answered for {self._hang_s:g} s; restart the service"
        self._engine.open_parts.abort(part, fault)
        raise BackendError(fault)
