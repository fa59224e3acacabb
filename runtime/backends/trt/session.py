"""Running an engine."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ood_edge.runtime.backends.base import Outputs
from ood_edge.runtime.backends.slots import Slots, SlottedSession, require_input, run_side_by_side
from ood_edge.runtime.backends.trt.device import Buffer, Device
from ood_edge.runtime.backends.trt.engine_cache import Engine
from ood_edge.runtime.backends.trt.library import TensorRt
from ood_edge.runtime.errors import BackendError


class UnloadableEngine(BackendError):
    """TensorRT refused a plan. A new one may work."""


class _Slot:
    """An execution context with its own stream and buffers. Use it with the device active."""

    def __init__(self, trt: TensorRt, device: Device) -> None:
        self._trt = trt
        self._stream = device.new_stream()
        self._context: Any = None
        self._outputs: dict[str, Buffer] = {}
        self._replay: Callable[[], None] | None = None

    def prepare(self, loaded: "_Loaded") -> None:
        trt = self._trt
        self._context = trt.require(loaded.engine.create_execution_context(), "create a context")
        for index in range(loaded.engine.num_io_tensors):
            name = loaded.engine.get_tensor_name(index)
            dtype = np.dtype(trt.api.nptype(loaded.engine.get_tensor_dtype(name)))
            buffer = self._stream.allocate(tuple(loaded.engine.get_tensor_shape(name)), dtype)
            trt.require(self._context.set_tensor_address(name, buffer.address), f"bind {name}")
            if loaded.engine.get_tensor_mode(name) == trt.api.TensorIOMode.INPUT:
                self._input = buffer
            else:
                self._outputs[name] = buffer
        # The first enqueue does deferred set-up, which must not be captured.
        blank = np.zeros_like(self._input.host)
        run_side_by_side([self], [blank])
        self._replay = self._stream.capture(self._enqueue)
        run_side_by_side([self], [blank])

    def _enqueue(self) -> None:
        self._stream.upload(self._input)
        self._trt.require(self._context.execute_async_v3(self._stream.handle), "run the engine")
        for buffer in self._outputs.values():
            self._stream.download(buffer)

    def start(self, array: np.ndarray) -> None:
        require_input(array, self._input.host.shape, self._input.host.dtype)
        self._input.host[...] = array
        (self._replay or self._enqueue)()

    def wait(self) -> None:
        self._stream.synchronize()

    def outputs(self) -> Outputs:
        return {name: buffer.host.copy() for name, buffer in self._outputs.items()}

    def close(self) -> None:
        self._context = self._replay = None
        self._stream.close()


class _Loaded:
    """Everything on the GPU. TensorRT destroys an object with its last Python reference, so each
    is held in one attribute only, where `close` can drop it in the order that TensorRT requires.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.runtime: Any = None
        self.engine: Any = None
        self.slots: list[_Slot] = []
        self.pool = Slots()

    def close(self) -> None:
        self.pool.drain()
        # After a CUDA fault every call fails, and the fault has been reported already.
        with suppress(BackendError), self.device.active():
            while self.slots:
                self.slots.pop().close()
            self.engine = None
            self.runtime = None


class TensorRtSession(SlottedSession):
    def __init__(self, trt: TensorRt, device: Device, engine: Engine, slot_count: int) -> None:
        self.build_id = engine.sha256
        self._loaded = loaded = _Loaded(device)
        # Also runs at exit, while CUDA is still up, if the caller forgot.
        self._close = weakref.finalize(self, loaded.close)
        try:
            with device.active():
                _deserialize(trt, loaded, engine)
                for _ in range(slot_count):
                    loaded.slots.append(_Slot(trt, device))
                    loaded.slots[-1].prepare(loaded)
                    loaded.pool.add(loaded.slots[-1])
        except BaseException:
            self.close()
            raise

    def run_many(self, arrays: Sequence[np.ndarray]) -> list[Outputs]:
        with self._loaded.device.active():
            return self._loaded.pool.run_many(arrays)

    def close(self) -> None:
        self._close()


def _deserialize(trt: TensorRt, loaded: _Loaded, engine: Engine) -> None:
    try:
        loaded.runtime = trt.api.Runtime(trt.logger)
    except TypeError:  # What pybind11 raises when the C++ factory returns null.
        trt.require(None, "start its runtime")
    try:
        loaded.engine = trt.require(
            loaded.runtime.deserialize_cuda_engine(engine.plan), "load the engine"
        )
    except BackendError as error:
        raise UnloadableEngine(str(error)) from error
