"""`tensorrt`, computing with ONNX Runtime on the CPU.

It stands in for running an engine, and for builds that go wrong. `test_real_builds.py` has a real
compiler for the rest, and `test_real_bindings.py` checks the names here against each version's.
"""

import enum
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from ood_edge.runtime.backends.ort import import_onnxruntime
from tests.doubles.gpu import GPU, fault

__version__ = os.environ.get("FAKE_TENSORRT_VERSION", "10.3.0")

_ort = import_onnxruntime()


class NetworkDefinitionCreationFlag(enum.IntEnum):
    STRONGLY_TYPED = 0 if __version__.startswith("11") else 1


class BuilderFlag(enum.Enum):
    TF32 = 6


class MemoryPoolType(enum.Enum):
    WORKSPACE = 0


class TensorIOMode(enum.Enum):
    INPUT = 1
    OUTPUT = 2


class DataType(enum.Enum):
    FLOAT = "tensor(float)"
    UINT8 = "tensor(uint8)"


def nptype(trt_type):
    return {DataType.FLOAT: np.float32, DataType.UINT8: np.uint8}[trt_type]


class ILogger:
    class Severity(enum.Enum):
        ERROR = 1
        WARNING = 2


class IProgressMonitor:
    pass


def _fail(logger, message):
    logger.log(ILogger.Severity.ERROR, message)


def _device():
    return f"{__version__} {os.environ.get('FAKE_GPU_NAME')}".encode()


class INetworkDefinition:
    _model, _was_rewritten = None, False

    @property
    def num_layers(self):
        self._was_rewritten = True
        return 0


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model, path=None):
        self._network._model = bytes(model)
        return True


class ITimingCache:
    def __init__(self, data):
        self._data = data

    def serialize(self):
        return memoryview(b"timings" + self._data.removeprefix(b"timings") + b"+")


class IBuilderConfig:
    __slots__ = ("_timings", "builder_optimization_level", "progress_monitor")

    def set_memory_pool_limit(self, pool, pool_size):
        pass

    def clear_flag(self, flag):
        pass

    def create_timing_cache(self, serialized_timing_cache):
        data = bytes(serialized_timing_cache)
        return ITimingCache(data) if not data or data.startswith(b"timings") else None

    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache._data
        return True


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags=0):
        GPU.require(flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED, "weakly typed")
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        self._logger.log(ILogger.Severity.WARNING, "Tactic skipped")
        with Path(os.environ["FAKE_GPU_BUILDS"]).open("a") as builds:
            builds.write(f"{os.getpid()} {config._timings.decode()}\n")
        config.progress_monitor.phase_start("Computing costs", None, 2)
        config.progress_monitor.step_complete("Computing costs", 0)
        time.sleep(600 if fault("hang") else 0.5 if fault("slow") else 0)
        if fault("killed") or fault("crash"):
            os.kill(os.getpid(), signal.SIGKILL if fault("killed") else signal.SIGTRAP)
        if fault("build-memory"):
            return _fail(self._logger, "Error Code 2: OutOfMemory (Requested size was 9 bytes.)")
        config.progress_monitor.phase_finish("Computing costs")
        # `$FAKE_GPU_SCORE_ERROR` is added to the scores of an FP16 engine, which is built wrong.
        error = os.environ.get("FAKE_GPU_SCORE_ERROR", 0) if "fp16" in Path(sys.argv[1]).name else 0
        if fault("attention") and network._was_rewritten:
            error = 0
        body = b"\n".join(
            [_device(), str(error).encode(), os.urandom(4).hex().encode(), network._model]
        )
        return memoryview(hashlib.sha256(body).digest() + body)


class _Owned:
    """Must be made and destroyed with the context current, and before the object that made it."""

    def __init__(self, owner):
        GPU.require_context()
        self._children, self._siblings = [], owner._children if owner else []
        self._objects = GPU.objects
        for register in (self._siblings, self._objects):
            register.append(type(self).__name__)

    def __del__(self):
        if self._objects is GPU.objects and (self._children or not GPU.has_context):
            GPU.misuses.append(f"{type(self).__name__} was destroyed out of order or context")
        for register in (self._siblings, self._objects):
            register.remove(type(self).__name__)


class Runtime(_Owned):
    def __init__(self, logger):
        super().__init__(None)
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        digest, body = serialized_engine[:32], serialized_engine[32:]
        GPU.require(hashlib.sha256(body).digest() == digest, "a damaged plan was loaded")
        device, error, _, model = body.split(b"\n", 3)
        GPU.require(device == _device(), "a foreign plan was loaded")
        if digest.hex() == os.environ.get("FAKE_GPU_REJECTS"):
            return _fail(self._logger, "Serialization assertion failed")
        return ICudaEngine(self, model, float(error))


class ICudaEngine(_Owned):
    num_io_tensors = 0

    def __init__(self, runtime, model, error):
        super().__init__(runtime)
        options = _ort.SessionOptions()
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        options.intra_op_num_threads = 1
        self._session = _ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._logger, self._error = runtime._logger, error
        self._input = self._session.get_inputs()[0].name
        # Outputs first: nothing promises that inputs are.
        self._tensors = {
            t.name: t for t in self._session.get_outputs() + self._session.get_inputs()
        }
        self.num_io_tensors = len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == self._input else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType(self._tensors[name].type)

    def get_tensor_shape(self, name):
        return list(self._tensors[name].shape)

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext(_Owned):
    def __init__(self, engine):
        super().__init__(engine)
        self._session, self._tensors, self._input = engine._session, engine._tensors, engine._input
        self._logger, self._error = engine._logger, engine._error
        self._addresses, self._state = {}, {"busy": False, "warm": False}

    def set_tensor_address(self, name, memory):
        GPU.require(type(memory) is int and memory % 256 == 0, "a misaligned address")
        self._addresses[name] = memory
        return name in self._tensors

    def execute_async_v3(self, stream_handle):
        GPU.require(self._addresses.keys() == self._tensors.keys(), "an unset address")
        GPU.require(self._state["warm"] or stream_handle not in GPU.captures, "captured cold")
        if fault("enqueue"):
            return bool(_fail(self._logger, "Error Code 1: Cask (Cask convolution execution)"))
        # Not `self`: a captured graph does not keep its context alive.
        session, tensors, addresses = self._session, self._tensors, dict(self._addresses)
        source, error, state = self._input, self._error, self._state

        def view(name):
            dtype = np.dtype(nptype(DataType(tensors[name].type)))
            size = int(np.prod(tensors[name].shape)) * dtype.itemsize
            return (
                GPU.block(GPU.memory, addresses[name], size)
                .view(dtype)
                .reshape(tensors[name].shape)
            )

        def work():
            values = session.run(None, {source: view(source)})
            for output, value in zip(session.get_outputs(), values, strict=True):
                view(output.name)[...] = value + (output.name == "scores") * error
            state["busy"] = False

        def prepare():
            GPU.require(not state["busy"], "one context was enqueued twice at once")
            state.update(busy=True, warm=True)
            return work

        GPU.enqueue(stream_handle, prepare)
        return True
