"""A few sets of GPU buffers, shared by any number of threads."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np

from ood_edge.runtime.errors import BackendError

T = TypeVar("T")

SLOT_COUNT = 2
"""While one slot computes, the other copies."""


def require_input(array: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Copying into a buffer would broadcast or reinterpret a wrong array silently."""
    if array.shape != shape or array.dtype != dtype:
        raise BackendError(f"The graph takes {dtype} {shape}, but got {array.dtype} {array.shape}.")


class Slots(Generic[T]):
    def __init__(self) -> None:
        self._free: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        self._count = 0

    def add(self, slot: T) -> None:
        self._count += 1
        self._free.put(slot)

    @contextmanager
    def borrow(self) -> Iterator[T]:
        slot = self._free.get()
        try:
            if slot is None:
                raise BackendError("The model was closed. Load it again.")
            yield slot
        finally:
            self._free.put(slot)

    def drain(self) -> None:
        """Wait for every slot to come back, and lend no more."""
        while self._count:
            self._free.get()
            self._count -= 1
        self._free.put(None)
