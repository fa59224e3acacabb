"""ONNX Runtime on the CPU."""

import platform
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ood_edge.runtime.backends.base import Outputs, Session
from ood_edge.runtime.backends.ort import (
    CPU_PROVIDER,
    failures_as,
    import_onnxruntime,
    open_session,
)
from ood_edge.runtime.bundle.manifest import Target
from ood_edge.runtime.errors import BackendError


def describe_cpu() -> str:
    """The processor, with a code for its instruction sets: INT8 results depend on those."""
    info = Path("/proc/cpuinfo")
    first_core = info.read_text().split("\n\n")[0] if info.exists() else ""
    fields = {
        key.strip(): value.strip()
        for key, _, value in (line.partition(":") for line in first_core.splitlines())
    }
    features = fields.get("flags") or fields.get("Features") or platform.node()
    name = fields.get("model name") or platform.processor() or "CPU"
    return f"{name} ({platform.machine()}, {zlib.crc32(features.encode()):08x})"


class CpuSession(Session):
    """Each call computes on its caller's thread alone; threads share the weights.

    Whole images side by side scale better than one image split across cores, and a result
    cannot depend on the number of cores or on any other image.
    """

    build_id = ""

    def __init__(self, ort: ModuleType, path: Path) -> None:
        self._path = path
        self._session: Any = open_session(ort, path, CPU_PROVIDER, {})
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, array: np.ndarray) -> Outputs:
        if (session := self._session) is None:
            raise BackendError("The model was closed. Load it again.")
        with failures_as(f"ONNX Runtime failed to run {self._path}"):
            values = session.run(self._outputs, {self._input: array})
        return dict(zip(self._outputs, values, strict=True))

    def close(self) -> None:
        self._session = None


class CpuBackend:
    name = "cpu"
    target: Target = "cpu"
    slot_count = 0

    def __init__(self) -> None:
        self._ort = import_onnxruntime()
        self.details = f"ONNX Runtime {self._ort.__version__} on {describe_cpu()}"

    def load(self, path: Path, sha256: str) -> CpuSession:
        return CpuSession(self._ort, path)

    def with_float32_attention(self) -> None:
        return None
