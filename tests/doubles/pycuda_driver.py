"""`pycuda.driver`. Failures are exceptions, and a stream dies with its last reference."""

import numpy as np

from tests.doubles.gpu import GPU, OutOfMemory, fault


class Error(Exception):
    pass


def init(flags=0):
    pass


class Context:
    def push(self):
        GPU.push()

    @staticmethod
    def pop():
        GPU.pop()


class Device:
    def __init__(self, number):
        pass

    def retain_primary_context(self):
        return Context()


class Stream:
    def __init__(self, flags=0):
        self.handle = GPU.new_stream()

    def synchronize(self):
        GPU.synchronize(self.handle)
        if fault("launch"):
            del self  # The real method is native, so no traceback keeps its stream alive.
            raise Error("cuStreamSynchronize failed: unspecified launch failure")

    def __del__(self):
        if self.handle in GPU.streams:
            GPU.free(GPU.streams, self.handle)


class _Allocation:
    def __init__(self, table, address):
        self._table, self._address = table, address

    def __int__(self):
        return self._address

    def free(self):
        GPU.free(self._table, self._address)


def mem_alloc(size):
    try:
        return _Allocation(GPU.memory, GPU.allocate(size))
    except OutOfMemory:
        raise Error("cuMemAlloc failed: out of memory") from None


def pagelocked_empty(shape, dtype):
    """An array whose `base` is its allocation."""
    address = GPU.allocate_pinned(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    allocation = _Allocation(GPU.pinned, address)
    allocation.__array_interface__ = {
        "shape": shape,
        "typestr": np.dtype(dtype).str,
        "data": (address, False),
        "version": 3,
    }
    return np.asarray(allocation)


def memcpy_htod_async(dest, src, stream=None):
    GPU.upload(int(dest), src.ctypes.data, src.nbytes, stream and stream.handle)


def memcpy_dtoh_async(dest, src, stream=None):
    GPU.download(dest.ctypes.data, int(src), dest.nbytes, stream and stream.handle)
