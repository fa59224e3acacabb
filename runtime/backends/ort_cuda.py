"""ONNX Runtime's CUDA provider, with inputs and outputs bound to GPU buffers."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ood_edge.runtime.backends.nvidia import probe_gpu
from ood_edge.runtime.backends.ort import failures_as, import_onnxruntime, open_session
from ood_edge.runtime.backends.slots import SLOT_COUNT, Slots, require_input
from ood_edge.runtime.bundle.manifest import Target
from ood_edge.runtime.errors import BackendError

PROVIDER = "CUDAExecutionProvider"

_SETTINGS = {
    "use_tf32": "0",  # It would round the float32 score heads' products to ten bits.
    "cudnn_conv_algo_search": "HEURISTIC",  # The default times kernels, so it varies by start.
}
_DTYPES: dict[str, np.dtype] = {
    "tensor(uint8)": np.dtype(np.uint8),
    "tensor(float)": np.dtype(np.float32),
}


class _Bound:
    """One GPU buffer for each tensor, bound once."""

    def __init__(self, ort: ModuleType, session: Any) -> None:
        def allocate(tensor: Any) -> Any:
            dtype = _DTYPES[tensor.type].type
            return ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape, dtype, "cuda", 0)

        self.input = allocate(session.get_inputs()[0])
        self.outputs = {tensor.name: allocate(tensor) for tensor in session.get_outputs()}
        self.binding = session.io_binding()
        self.binding.bind_ortvalue_input(session.get_inputs()[0].name, self.input)
        for name, value in self.outputs.items():
            self.binding.bind_ortvalue_output(name, value)


class CudaSession:
    build_id = ""

    def __init__(self, ort: ModuleType, path: Path) -> None:
        self._path = path
        self._session = open_session(ort, path, PROVIDER, _SETTINGS)
        tensor = self._session.get_inputs()[0]
        self._takes = tuple(tensor.shape), _DTYPES[tensor.type]
        self._slots: Slots[_Bound] = Slots()
        with failures_as(f"Cannot allocate GPU memory for {path}"):
            for _ in range(SLOT_COUNT):
                self._slots.add(_Bound(ort, self._session))

    def run(self, array: np.ndarray) -> dict[str, np.ndarray]:
        require_input(array, *self._takes)
        with self._slots.borrow() as bound, failures_as(f"CUDA failed to run {self._path}"):
            bound.input.update_inplace(np.ascontiguousarray(array))
            self._session.run_with_iobinding(bound.binding)
            return {name: np.array(value.numpy()) for name, value in bound.outputs.items()}

    def close(self) -> None:
        self._slots.drain()
        self._session = None


class CudaBackend:
    name = "cuda"
    target: Target = "gpu"

    def __init__(self) -> None:
        gpu = probe_gpu()
        self._ort = ort = import_onnxruntime()
        if PROVIDER not in ort.get_available_providers():
            raise BackendError(
                "this ONNX Runtime was built without CUDA. Run `pip uninstall onnxruntime "
                "onnxruntime-gpu`, then `pip install 'onnxruntime-gpu[cuda,cudnn]'`."
            )
        if hasattr(ort, "preload_dlls"):  # From 1.21. It finds CUDA libraries that pip installed.
            with redirect_stdout(io.StringIO()):
                ort.preload_dlls()
        # The provider is listed even where it cannot start, so only a session tells.
        from onnxruntime.datasets import get_example

        open_session(ort, Path(get_example("sigmoid.onnx")), PROVIDER, _SETTINGS)
        self.details = f"ONNX Runtime {ort.__version__} on {gpu}"

    def load(self, path: Path, sha256: str) -> CudaSession:
        return CudaSession(self._ort, path)
