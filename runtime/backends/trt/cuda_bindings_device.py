"""`Device` on NVIDIA's `cuda-bindings`, through the driver API."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ood_edge.runtime.backends.trt.device import Buffer, cuda_failure
from ood_edge.runtime.errors import BackendError


def _check(result: tuple[Any, ...]) -> Any:
    """Every call returns its status first, then any value."""
    status, *values = result
    if int(status) != 0:
        raise cuda_failure(status.name)
    return values[0] if values else None


class _Stream:
    def __init__(self, cu: Any) -> None:
        self._cu = cu
        self._owned = ExitStack()
        self._stream = _check(cu.cuStreamCreate(int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        self._owned.callback(cu.cuStreamDestroy, self._stream)
        self.handle = int(self._stream)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Buffer:
        size = int(np.prod(shape)) * dtype.itemsize
        pinned = _check(self._cu.cuMemAllocHost(size))
        self._owned.callback(self._cu.cuMemFreeHost, pinned)
        device = _check(self._cu.cuMemAlloc(size))
        self._owned.callback(self._cu.cuMemFree, device)
        memory = (ctypes.c_byte * size).from_address(int(pinned))
        return Buffer(np.frombuffer(memoryview(memory), dtype).reshape(shape), int(device))

    def upload(self, buffer: Buffer) -> None:
        host, size = buffer.host.ctypes.data, buffer.host.nbytes
        _check(self._cu.cuMemcpyHtoDAsync(buffer.address, host, size, self._stream))

    def download(self, buffer: Buffer) -> None:
        host, size = buffer.host.ctypes.data, buffer.host.nbytes
        _check(self._cu.cuMemcpyDtoHAsync(host, buffer.address, size, self._stream))

    def synchronize(self) -> None:
        _check(self._cu.cuStreamSynchronize(self._stream))

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        cu = self._cu
        # Thread-local, so that other threads may go on using CUDA meanwhile.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            _check(cu.cuStreamBeginCapture(self._stream, mode))
            with ExitStack() as recorded:
                try:
                    enqueue()
                finally:  # A stream that is left capturing is unusable.
                    graph = _check(cu.cuStreamEndCapture(self._stream))
                    recorded.callback(cu.cuGraphDestroy, graph)
                runnable = _check(cu.cuGraphInstantiate(graph, 0))
        except BackendError:
            return None
        self._owned.callback(cu.cuGraphExecDestroy, runnable)
        return lambda: _check(cu.cuGraphLaunch(runnable, self._stream))

    def close(self) -> None:
        self._owned.close()


class _Device:
    def __init__(self, cu: Any) -> None:
        self._cu = cu
        try:
            _check(cu.cuInit(0))
        except RuntimeError as error:  # It could not load the driver's library.
            raise cuda_failure(error) from error
        self._context = _check(cu.cuDevicePrimaryCtxRetain(_check(cu.cuDeviceGet(0))))

    @contextmanager
    def active(self) -> Iterator[None]:
        _check(self._cu.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            self._cu.cuCtxPopCurrent()

    def new_stream(self) -> _Stream:
        return _Stream(self._cu)


@cache
def open_device() -> _Device:
    return _Device(import_module("cuda.bindings.driver"))
