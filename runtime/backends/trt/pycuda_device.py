"""`Device` on PyCUDA, which has no CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ood_edge.runtime.backends.trt.device import Buffer, cuda_failure


class _Stream:
    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._stream = cuda.Stream(flags=1)  # CU_STREAM_NON_BLOCKING
        self._allocations: list[Any] = []
        self.handle = int(self._stream.handle)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Buffer:
        host = self._cuda.pagelocked_empty(shape, dtype)
        self._allocations.append(host.base)
        device = self._cuda.mem_alloc(host.nbytes)
        self._allocations.append(device)
        return Buffer(host, int(device))

    def upload(self, buffer: Buffer) -> None:
        self._cuda.memcpy_htod_async(buffer.address, buffer.host, self._stream)

    def download(self, buffer: Buffer) -> None:
        self._cuda.memcpy_dtoh_async(buffer.host, buffer.address, self._stream)

    def synchronize(self) -> None:
        self._stream.synchronize()

    def capture(self, enqueue: Callable[[], None]) -> None:
        return None

    def close(self) -> None:
        while self._allocations:
            self._allocations.pop().free()
        self._stream = None  # PyCUDA destroys a stream with its last reference.


class _Device:
    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        try:
            cuda.init()
            # Not `autoinit`, which makes a context of its own that TensorRT would not share.
            self._context = cuda.Device(0).retain_primary_context()
        except cuda.Error as error:
            raise cuda_failure(error) from error

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            self._context.push()
            try:
                yield
            finally:  # PyCUDA aborts the process if a thread ends with a context pushed.
                self._cuda.Context.pop()
        except self._cuda.Error as error:
            raise cuda_failure(error) from error

    def new_stream(self) -> _Stream:
        return _Stream(self._cuda)


@cache
def open_device() -> _Device:
    return _Device(import_module("pycuda.driver"))
