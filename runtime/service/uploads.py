"""Reading request bodies, in bounded time and memory, so that slow senders keep nobody out."""

import asyncio
from collections import OrderedDict

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

_HANG_UP = {"Connection": "close"}


class Uploads:
    """All bodies share `total_bytes`. When that runs out, the longest silent upload gives way."""

    def __init__(self, body_bytes: int, total_bytes: int, upload_s: float) -> None:
        self._body_bytes, self._free_bytes, self._upload_s = body_bytes, total_bytes, upload_s
        self._unfinished: OrderedDict[asyncio.Task[None], bytearray] = OrderedDict()
        """Those that hold any bytes, the longest silent first."""

    async def read(self, request: Request) -> bytes:
        """The whole body, which keeps its room until it is given to `release`."""
        self._require_within_limit(int(request.headers.get("content-length", 0)))
        body = bytearray()
        task = asyncio.create_task(self._receive(request, body))
        try:
            await asyncio.wait([task], timeout=self._upload_s)
            if task.cancelled():
                message = "The upload stalled, and others needed its memory. Try again."
                raise HTTPException(408, message, _HANG_UP)
            if not task.done() or isinstance(task.exception(), ClientDisconnect):
                message = f"The upload did not finish within {self._upload_s:g} s."
                raise HTTPException(408, message, _HANG_UP)
            task.result()
        except BaseException:
            self._drop(task, body)
            raise
        return bytes(body)

    def release(self, body: bytes) -> None:
        self._free_bytes += len(body)

    async def _receive(self, request: Request, body: bytearray) -> None:
        task = asyncio.current_task()
        assert task
        async for chunk in request.stream():
            self._require_within_limit(len(body) + len(chunk))
            self._unfinished.pop(task, None)
            while self._free_bytes < len(chunk):
                if not self._unfinished:
                    raise HTTPException(503, "The queue is full. Try again.", {"Retry-After": "1"})
                self._drop(*self._unfinished.popitem(last=False))
            self._free_bytes -= len(chunk)
            body += chunk
            self._unfinished[task] = body
        self._unfinished.pop(task)

    def _drop(self, task: "asyncio.Task[None]", body: bytearray) -> None:
        task.cancel()
        self._unfinished.pop(task, None)
        self._free_bytes += len(body)
        body.clear()

    def _require_within_limit(self, size: int) -> None:
        if size > self._body_bytes:
            limit = f"{self._body_bytes / 2**20:g} MiB"
            message = f"The image is over {limit}. Scale it down, or raise the limit."
            raise HTTPException(413, message)
