"""The `tensorrt` backend."""

from pathlib import Path

from ood_edge.runtime.backends.nvidia import probe_gpu, sleep_while_waiting
from ood_edge.runtime.backends.trt.device import open_device
from ood_edge.runtime.backends.trt.engine_cache import EngineCache
from ood_edge.runtime.backends.trt.library import import_tensorrt
from ood_edge.runtime.backends.trt.session import TensorRtSession, UnloadableEngine
from ood_edge.runtime.bundle.manifest import Target


class TensorRtBackend:
    name = "tensorrt"
    target: Target = "gpu"

    def __init__(self, float32_attention: bool = False) -> None:
        gpu = probe_gpu()
        self._trt = import_tensorrt(gpu)
        sleep_while_waiting()
        self.memory_library, self._device = open_device(gpu)
        self._float32_attention = float32_attention
        self.engines = EngineCache(self._trt.api.__version__, gpu, float32_attention)
        self.details = f"TensorRT {self._trt.api.__version__} on {gpu}"
        if float32_attention:
            self.details += ", with float32 attention"
        self.slot_count = gpu.slot_count

    def load(self, path: Path, sha256: str) -> TensorRtSession:
        engine = self.engines.get(path, sha256)
        try:
            return TensorRtSession(self._trt, self._device, engine, self.slot_count)
        except UnloadableEngine as error:
            if "memory" in str(error).lower():  # A new engine would not fit either.
                raise
        engine = self.engines.get(path, sha256, unusable=engine.sha256)
        return TensorRtSession(self._trt, self._device, engine, self.slot_count)

    def with_float32_attention(self) -> "TensorRtBackend | None":
        return None if self._float32_attention else TensorRtBackend(float32_attention=True)
