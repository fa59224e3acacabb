"""ONNX Runtime's CUDA provider, replaying CUDA graphs on buffers that are bound once."""

import io
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ood_edge.runtime.backends.base import Outputs
from ood_edge.runtime.backends.nvidia import (
    Gpu,
    l4t_version,
    probe_gpu,
    require_driver,
    sleep_while_waiting,
)
from ood_edge.runtime.backends.ort import failures_as, import_onnxruntime, open_session
from ood_edge.runtime.backends.slots import Slots, SlottedSession, require_input
from ood_edge.runtime.backends.turns import Turns
from ood_edge.runtime.bundle.manifest import Target
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log

PROVIDER = "CUDAExecutionProvider"
MAX_SLOTS = 4
"""Each has its own copy of the weights."""

_SETTINGS = {
    "use_tf32": "0",  # It would round the float32 score heads' products to ten bits.
    "cudnn_conv_algo_search": "HEURISTIC",  # The default times kernels, so it varies by start.
}
_DTYPES: dict[str, np.dtype] = {
    "tensor(uint8)": np.dtype(np.uint8),
    "tensor(float)": np.dtype(np.float32),
}
_RUNS_TO_CAPTURE = 3
"""ONNX Runtime captures its graph after up to two plain runs."""

# While it captures, CUDA refuses calls from other threads, such as those of another model.
_turns = Turns()


class _Bound:
    """A session with one GPU buffer for each tensor."""

    def __init__(self, ort: ModuleType, path: Path, replays: bool) -> None:
        def allocate(tensor: Any) -> Any:
            dtype = _DTYPES[tensor.type].type
            return ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape, dtype, "cuda", 0)

        settings = _SETTINGS | {"enable_cuda_graph": str(int(replays))}
        self._path, self._session = path, open_session(ort, path, PROVIDER, settings)
        tensor = self._session.get_inputs()[0]
        self._takes = tuple(tensor.shape), _DTYPES[tensor.type]
        with failures_as(f"Cannot allocate GPU memory for {path}"):
            self._input = allocate(tensor)
            self._outputs = {one.name: allocate(one) for one in self._session.get_outputs()}
            self._binding = self._session.io_binding()
            self._binding.bind_ortvalue_input(tensor.name, self._input)
            for name, value in self._outputs.items():
                self._binding.bind_ortvalue_output(name, value)
        for _ in range(_RUNS_TO_CAPTURE if replays else 0):
            self.run(np.zeros(*self._takes))

    def run(self, array: np.ndarray) -> Outputs:
        require_input(array, *self._takes)
        with failures_as(f"CUDA failed to run {self._path}"):
            self._input.update_inplace(np.ascontiguousarray(array))
            self._session.run_with_iobinding(self._binding)
            return {name: np.array(value.numpy()) for name, value in self._outputs.items()}


class _Slot:
    """ONNX Runtime keeps a CUDA graph for each thread that runs a session, all on one stream.
    So a slot has a session of its own, and one thread that does all its work.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._bound: _Bound | None = None
        self._work: Future[Outputs] = Future()
        self._work.set_result({})

    def prepare(self, ort: ModuleType, path: Path, replays: bool) -> None:
        self._bound = self._thread.submit(_Bound, ort, path, replays).result()

    def start(self, array: np.ndarray) -> None:
        assert self._bound is not None
        self._work = self._thread.submit(self._bound.run, array)

    def wait(self) -> None:
        self._work.result()

    def outputs(self) -> Outputs:
        return self._work.result()

    def close(self) -> None:
        self._thread.shutdown()
        self._bound = None


class CudaSession(SlottedSession):
    def __init__(self, ort: ModuleType, path: Path, slot_count: int, replays: bool) -> None:
        self.build_id = "replayed" if replays else ""
        self._slots, self._pool = [_Slot() for _ in range(slot_count)], Slots()
        try:
            with _turns.alone():
                for slot in self._slots:
                    slot.prepare(ort, path, replays)
                    self._pool.add(slot)
        except BaseException:
            self.close()
            raise

    def run_many(self, arrays: Sequence[np.ndarray]) -> list[Outputs]:
        with _turns.shared():
            return self._pool.run_many(arrays)

    def close(self) -> None:
        self._pool.drain()
        with _turns.shared():
            while self._slots:
                self._slots.pop().close()


class CudaBackend:
    name = "cuda"
    target: Target = "gpu"

    def __init__(self) -> None:
        gpu = probe_gpu()
        self._ort = ort = import_onnxruntime()
        if PROVIDER not in ort.get_available_providers():
            raise BackendError(f"this ONNX Runtime was built without CUDA. {_remedy(gpu)}")
        if built_for := getattr(ort, "cuda_version", None):  # From 1.21.
            require_driver(gpu, f"ONNX Runtime {ort.__version__}", built_for, _remedy(gpu))
        sleep_while_waiting()
        if hasattr(ort, "preload_dlls"):  # From 1.21. It finds CUDA libraries that pip installed.
            with redirect_stdout(io.StringIO()):
                ort.preload_dlls()
        # The provider is listed even where it cannot start, so only a session tells.
        from onnxruntime.datasets import get_example

        with _turns.shared():
            open_session(ort, Path(get_example("sigmoid.onnx")), PROVIDER, _SETTINGS)
        self.details = f"ONNX Runtime {ort.__version__} on {gpu}"
        self.slot_count = min(gpu.slot_count, MAX_SLOTS)

    def load(self, path: Path, sha256: str) -> CudaSession:
        try:
            return CudaSession(self._ort, path, self.slot_count, replays=True)
        except BackendError as error:  # It refuses if any node has to run on the CPU.
            log.debug("No CUDA graph for %s: %s", path, error)
        return CudaSession(self._ort, path, self.slot_count, replays=False)

    def with_float32_attention(self) -> None:
        return None


def _remedy(gpu: Gpu) -> str:
    if l4t_version():
        return "On a Jetson, use the tensorrt backend."
    limit = "<1.27" if gpu.cuda_major < 13 else ""  # Later releases are built for CUDA 13.
    return (
        "Run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install "
        f"'onnxruntime-gpu[cuda,cudnn]{limit}'`."
    )
