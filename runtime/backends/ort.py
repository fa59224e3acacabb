"""What the two ONNX Runtime backends share."""

import io
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ood_edge.runtime.errors import BackendError

CPU_PROVIDER = "CPUExecutionProvider"
OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")

_TRIAL = """
import onnxruntime, onnxruntime.datasets
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"), options)
"""


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if _crashes_with_cores_off():
        raise BackendError(
            "ONNX Runtime crashes while some of this machine's cores are off. Choose a power mode "
            "that has them all on (`ood-edge doctor` names one), or use the tensorrt backend."
        )
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(
            f"ONNX Runtime cannot be imported ({error}). Run `pip install onnxruntime`."
        ) from error
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)  # Its errors also arrive as exceptions.
    return onnxruntime


@cache
def _crashes_with_cores_off() -> bool:
    """On Arm, releases up to at least 1.23 can then abort, and many Jetson power modes do that."""
    if platform.machine() != "aarch64" or not OFFLINE_CORES.exists():
        return False
    if not OFFLINE_CORES.read_text().strip():
        return False
    return subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True).returncode < 0


@contextmanager
def failures_as(problem: str) -> Iterator[None]:
    """ONNX Runtime's exceptions share no base class."""
    try:
        yield
    except BackendError:
        raise
    except Exception as error:
        raise BackendError(f"{problem}: {error}") from error


def open_session(ort: ModuleType, path: Path, provider: str, settings: dict[str, str]) -> Any:
    """A session that really is on `provider`, and stays there."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # Q/DQ graphs are TensorRT's. Fused into x86 integer kernels, their sums can saturate.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # When a provider fails, ONNX Runtime says so on stdout, where results go, and uses the CPU.
    # CPU sessions load side by side, and two threads would put back each other's stdout.
    hushed = nullcontext() if provider == CPU_PROVIDER else redirect_stdout(io.StringIO())
    with failures_as(f"ONNX Runtime {ort.__version__} cannot load {path}"), hushed:
        session = ort.InferenceSession(str(path), options, providers=[(provider, settings)])
    if session.get_providers()[0] != provider:
        raise BackendError(
            f"ONNX Runtime {ort.__version__} cannot start its {provider}, usually for want of the "
            "CUDA or cuDNN libraries. Run `pip install 'onnxruntime-gpu[cuda,cudnn]'`."
        )
    session.disable_fallback()
    return session
