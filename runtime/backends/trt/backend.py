"""The `tensorrt` backend."""

from pathlib import Path

from ood_edge.runtime.backends.nvidia import probe_gpu
from ood_edge.runtime.backends.trt.device import open_device
from ood_edge.runtime.backends.trt.engine_cache import EngineCache
from ood_edge.runtime.backends.trt.library import import_tensorrt
from ood_edge.runtime.backends.trt.session import TensorRtSession, UnloadableEngine
from ood_edge.runtime.bundle.manifest import Target


class TensorRtBackend:
    name = "tensorrt"
    target: Target = "gpu"

    def __init__(self) -> None:
        gpu = probe_gpu()
        self._trt = import_tensorrt()
        self.memory_library, self._device = open_device()
        self.engines = EngineCache(self._trt.api.__version__, gpu)
        self.details = f"TensorRT {self._trt.api.__version__} on {gpu}"

    def load(self, path: Path, sha256: str) -> TensorRtSession:
        engine = self.engines.get(path, sha256)
        try:
            return TensorRtSession(self._trt, self._device, engine)
        except UnloadableEngine as error:
            if "memory" in str(error).lower():  # A new engine would not fit either.
                raise
        engine = self.engines.get(path, sha256, unusable=engine.sha256)
        return TensorRtSession(self._trt, self._device, engine)
