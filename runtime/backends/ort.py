"""What the two ONNX Runtime backends share."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from ood_edge.runtime.errors import BackendError


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(
            f"ONNX Runtime cannot be imported ({error}). Run `pip install onnxruntime`."
        ) from error
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)  # Its errors also arrive as exceptions.
    return onnxruntime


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
    with (
        failures_as(f"ONNX Runtime {ort.__version__} cannot load {path}"),
        redirect_stdout(io.StringIO()),
    ):
        session = ort.InferenceSession(str(path), options, providers=[(provider, settings)])
    if session.get_providers()[0] != provider:
        raise BackendError(
            f"ONNX Runtime {ort.__version__} cannot start its {provider}, usually for want of the "
            "CUDA or cuDNN libraries. Run `pip install 'onnxruntime-gpu[cuda,cudnn]'`."
        )
    session.disable_fallback()
    return session
