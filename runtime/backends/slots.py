"""A few sets of GPU buffers, shared by any number of threads.

A batch is spread over the slots, which the GPU computes side by side. Each input thus meets the
same kernels as it would alone. In one large tensor, its rounding could depend on its place in the
batch and on the batch's size, and the probes would not vouch for it.
"""

import queue
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

import numpy as np

from ood_edge.runtime.backends.base import Outputs, Session
from ood_edge.runtime.errors import BackendError


def require_input(array: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Copying into a buffer would broadcast or reinterpret a wrong array silently."""
    if array.shape != shape or array.dtype != dtype:
        raise BackendError(f"The graph takes {dtype} {shape}, but got {array.dtype} {array.shape}.")


class Slot(Protocol):
    def start(self, array: np.ndarray) -> None:
        """Hand `array` to the GPU, and return at once."""

    def wait(self) -> None:
        """Until the GPU has done whatever was started, if anything was."""

    def outputs(self) -> Outputs:
        """After `wait`."""


class SlottedSession(Session):
    """A session whose every input goes through its `Slots`."""

    def run(self, array: np.ndarray) -> Outputs:
        return self.run_many([array])[0]

    @abstractmethod
    def run_many(self, arrays: Sequence[np.ndarray]) -> list[Outputs]: ...


class Slots:
    def __init__(self) -> None:
        self._free: queue.SimpleQueue[Slot | None] = queue.SimpleQueue()
        self._count = 0

    def add(self, slot: Slot) -> None:
        self._count += 1
        self._free.put(slot)

    def run_many(self, arrays: Sequence[np.ndarray]) -> list[Outputs]:
        outputs: list[Outputs] = []
        while rest := arrays[len(outputs) :]:
            with self._borrow(len(rest)) as slots:
                outputs += run_side_by_side(slots, rest[: len(slots)])
        return outputs

    @contextmanager
    def _borrow(self, most: int) -> Iterator[list[Slot]]:
        """It waits for the first only: two threads that each waited for more would never end."""
        taken = [self._free.get()]
        try:
            with suppress(queue.Empty):
                while len(taken) < most:
                    taken.append(self._free.get_nowait())
            slots = [slot for slot in taken if slot is not None]
            if not slots:
                raise BackendError("The model was closed. Load it again.")
            yield slots
        finally:
            for slot in taken:
                self._free.put(slot)

    def drain(self) -> None:
        """Wait for every slot to come back, and lend no more."""
        while self._count:
            self._free.get()
            self._count -= 1
        self._free.put(None)


def run_side_by_side(slots: Sequence[Slot], arrays: Sequence[np.ndarray]) -> list[Outputs]:
    with ExitStack() as started:
        for slot, array in zip(slots, arrays, strict=True):
            started.callback(slot.wait)  # Even after a failure, nothing may be using the buffers.
            slot.start(array)
    return [slot.outputs() for slot in slots]
