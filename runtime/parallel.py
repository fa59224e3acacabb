"""An ordered, bounded map over threads. Decoding and inference both release the GIL."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_DEFAULT_WORKERS = 64
"""More threads would only queue for Python's own lock, and each holds an image."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers(sleepers: int = 0) -> int:
    """One a core, and `sleepers` more for the threads that are waiting for a GPU."""
    return min(usable_cores() + sleepers, MAX_DEFAULT_WORKERS)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Generator[R, None, None]:
    """Yield `function(item)` in order, reading at most four items a worker ahead.

    `items` is read on a thread of its own, so a finished result is never held back by a source
    that is waiting for its next item.
    """
    workers = workers or default_workers()
    pending: queue.SimpleQueue[Future[R] | BaseException | None] = queue.SimpleQueue()
    room = threading.Semaphore(4 * workers)
    pool = ThreadPoolExecutor(workers)

    def feed() -> None:
        try:
            for item in items:
                pending.put(pool.submit(function, item))  # Raises once the pool is shut down.
                room.acquire()
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
            room.release()
    finally:
        pool.shutdown(cancel_futures=True)
        room.release()
