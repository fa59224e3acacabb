"""ONNX Runtime with a pretend CUDA provider. Sessions and I/O binding are the real ones."""

import threading
from types import SimpleNamespace

from ood_edge.runtime.backends.ort import import_onnxruntime
from tests.doubles.gpu import GPU, fault

_ort = import_onnxruntime()
_CUDA = "CUDAExecutionProvider"
_running = {}
"""Each session that is at work, and whether it is capturing."""


class _Session(_ort.InferenceSession):
    def __init__(self, path, options, providers):
        super().__init__(path, options, providers=["CPUExecutionProvider"])
        ((provider, settings),) = providers
        GPU.require(provider == _CUDA and settings["use_tf32"] == "0", "TF32 is on")
        if fault("no-cudnn"):
            print("EP Error: falling back to the CPU")
        self._replays, self._runs = settings.get("enable_cuda_graph") == "1", []
        if self._replays and fault("cpu-node"):
            raise RuntimeError("This session cannot use the graph capture feature")

    def run_with_iobinding(self, binding):
        """A CUDA graph belongs to the thread that captured it, and to the buffers that it had."""
        GPU.require(not GPU.spins, "a thread would spin while it waits")
        if self._replays:
            self._runs.append((threading.get_ident(), id(binding)))
            GPU.require(len(set(self._runs)) == 1, "a CUDA graph on other threads or buffers")
            if len(self._runs) == 3 and fault("capture"):
                raise RuntimeError("CUDA failure 900: operation not permitted when capturing")
            GPU.replays += len(self._runs) > 3
        _running[self] = len(self._runs) == 3
        try:
            beside = _running.copy()
            GPU.require(len(beside) == 1 or not any(beside.values()), "a run during a capture")
            super().run_with_iobinding(binding)
        finally:
            del _running[self]

    def get_providers(self):
        return [_CUDA] * (not fault("no-cudnn")) + super().get_providers()

    def run(self, *_):
        GPU.require(False, "run without I/O binding")


def _allocate(shape, element_type, device_type, device_id):
    GPU.require(device_type == "cuda", "a bound buffer is not on the GPU")
    return _ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)


ONNXRUNTIME = SimpleNamespace(
    __version__=_ort.__version__,
    cuda_version="13.0",
    SessionOptions=_ort.SessionOptions,
    InferenceSession=_Session,
    OrtValue=SimpleNamespace(ortvalue_from_shape_and_type=_allocate),
    get_available_providers=lambda: [_CUDA, "CPUExecutionProvider"],
    preload_dlls=lambda: print("Failed to load libcudnn.so.9"),
)
