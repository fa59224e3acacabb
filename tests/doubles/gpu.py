"""A strict stand-in for a GPU: memory, streams and contexts, with CUDA's rules enforced.

Enqueued work runs only at `synchronize`, and until then a download's target holds NaNs.
`$FAKE_GPU_FAULT` injects faults, in this process and in its children.
"""

import ctypes
import itertools
import os
import threading

import numpy as np


class Misuse(BaseException):
    """What would crash or corrupt on real hardware. No `except Exception` can hide it."""


class OutOfMemory(Exception):
    pass


def fault(name):
    return name in os.environ.get("FAKE_GPU_FAULT", "").split(",")


class Gpu:
    def __init__(self):
        self.reset()

    def reset(self):
        self.memory, self.pinned, self.streams, self.captures, self.graphs = {}, {}, {}, {}, {}
        self.objects = []
        self.misuses = []
        self.replays = 0
        self.most_at_once = 0
        self.spins = True
        self.depths = {}
        self._retired = []
        self._handles = itertools.count(1)

    def require(self, condition, message):
        if not condition:
            self.misuses.append(message)
            raise Misuse(message)

    def push(self):
        self.depths[threading.get_ident()] = self.depths.get(threading.get_ident(), 0) + 1

    def pop(self):
        self.require_context()
        self.depths[threading.get_ident()] -= 1

    @property
    def has_context(self):
        return bool(self.depths.get(threading.get_ident()))

    def require_context(self):
        self.require(self.has_context, "wrong context: none is current on this thread")

    def handle(self):
        return next(self._handles) << 32

    def allocate(self, size):
        self.require_context()
        if fault("allocation") and len(self.memory) >= 5:
            raise OutOfMemory
        address = self.handle()
        self.memory[address] = np.full(size, 255, np.uint8)
        return address

    def allocate_pinned(self, size):
        self.require_context()
        block = np.full(size, 255, np.uint8)
        self.pinned[block.ctypes.data] = block
        return block.ctypes.data

    def free(self, table, key):
        self.require_context()
        self.require(key in table, "freed twice")
        if table is self.streams:
            self.require(not table[key], "a stream was destroyed with work pending")
        self._retired.append(table.pop(key))  # So that a stale view reads NaNs, and does not crash.
        if table is self.pinned:
            self._retired[-1][:] = 255

    def block(self, table, address, size):
        self.require(address in table, "a freed, unpinned or unknown buffer")
        self.require(len(table[address]) == size, "wrong size")
        return table[address]

    def new_stream(self):
        self.require_context()
        handle = self.handle()
        self.streams[handle] = []
        return handle

    def enqueue(self, stream, prepare):
        """`prepare` runs now, or at each replay of a capture, and returns the deferred work."""
        self.require_context()
        self.require(stream in self.streams, "the default stream, or a destroyed one")
        if stream in self.captures:
            self.captures[stream].append(prepare)
        else:
            self.streams[stream].append(prepare())

    def upload(self, device, host, size, stream):
        def prepare():
            sent = self.block(self.pinned, host, size).copy()

            def work():
                unchanged = np.array_equal(sent, self.block(self.pinned, host, size))
                self.require(unchanged, "an input was overwritten before synchronising")
                self.block(self.memory, device, size)[:] = sent

            return work

        self.enqueue(stream, prepare)

    def download(self, host, device, size, stream):
        def prepare():
            self.block(self.pinned, host, size)[:] = 255
            return lambda: np.copyto(
                self.block(self.pinned, host, size), self.block(self.memory, device, size)
            )

        self.enqueue(stream, prepare)

    def synchronize(self, stream):
        self.require_context()
        self.require(stream in self.streams, "a destroyed stream")
        self.require(stream not in self.captures, "synchronised while capturing")
        self.require(not self.spins, "a thread would spin while it waits")
        busy = sum(map(bool, list(self.streams.values())))
        self.most_at_once = max(self.most_at_once, busy)
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def leaks(self):
        held = {
            "device memory": self.memory,
            "pinned memory": self.pinned,
            "streams": self.streams,
            "graphs": self.graphs,
        }
        found = [name for name, table in held.items() if table]
        return found + self.objects + ["a pushed context"] * any(self.depths.values())


GPU = Gpu()


class Driver:
    """libcuda, as ctypes shows it."""

    def cuInit(self, flags):
        return 100 if fault("no-device") else 0

    def cuDeviceGet(self, device, ordinal):
        return 0

    def cuDeviceGetName(self, name, length, device):
        name.value = os.environ.get("FAKE_GPU_NAME", "Fake Orin").encode()
        return 0

    def cuDeviceGetAttribute(self, value, attribute, device):
        value.contents.value = {75: 8, 76: 7}[attribute]
        return 0

    def cuDeviceTotalMem_v2(self, size, device):
        assert isinstance(size.contents, ctypes.c_size_t)
        size.contents.value = 8 * 2**30
        return 0

    def cuDriverGetVersion(self, version):
        version.contents.value = int(os.environ.get("FAKE_CUDA_VERSION", 13000))
        return 0

    def cuDevicePrimaryCtxSetFlags_v2(self, device, flags):
        GPU.spins = flags & 7 != 4  # CU_CTX_SCHED_BLOCKING_SYNC
        return 0
