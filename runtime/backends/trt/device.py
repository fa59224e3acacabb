"""GPU memory and streams, behind one small interface with two implementations."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from ood_edge.runtime.backends.nvidia import Gpu, OldDriver, installed_version, require_driver
from ood_edge.runtime.errors import BackendError

MEMORY_LIBRARIES = {"cuda-bindings": "cuda_bindings_device", "pycuda": "pycuda_device"}


@dataclass
class Buffer:
    """A tensor in GPU memory, with a pinned copy on the host."""

    host: np.ndarray
    address: int


class CudaStream(Protocol):
    """A non-default stream, and the buffers that are used on it."""

    handle: int

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype) -> Buffer: ...

    def upload(self, buffer: Buffer) -> None:
        """Enqueue a copy to the GPU. `buffer.host` must not change until `synchronize`."""

    def download(self, buffer: Buffer) -> None:
        """Enqueue a copy to the host. `buffer.host` must not be read until `synchronize`."""

    def synchronize(self) -> None: ...

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        """A function that replays what `enqueue` enqueues, as a CUDA graph; None if it cannot."""

    def close(self) -> None:
        """Free the graphs, the buffers and the stream."""


class Device(Protocol):
    """The first GPU's primary context, which TensorRT shares. It lasts as long as the process."""

    def active(self) -> AbstractContextManager[None]:
        """Make the context current on this thread. Every other call must be inside it.

        CUDA failures inside it are raised as `BackendError`.
        """

    def new_stream(self) -> CudaStream: ...


def cuda_failure(cause: object) -> BackendError:
    if "out of memory" in str(cause).lower().replace("_", " "):
        return BackendError(f"The GPU is out of memory ({cause}). Stop other programs that use it.")
    return BackendError(f"CUDA failed ({cause}). Run `ood-edge doctor`, or use --backend cpu.")


def open_device(gpu: Gpu) -> tuple[str, Device]:
    """The first memory library that imports, or the one that `$OOD_EDGE_GPU_MEMORY` names."""
    wanted = os.environ.get("OOD_EDGE_GPU_MEMORY")
    if wanted and wanted not in MEMORY_LIBRARIES:
        raise BackendError(
            f"OOD_EDGE_GPU_MEMORY is {wanted!r}. Choose from: {', '.join(MEMORY_LIBRARIES)}."
        )
    names = [wanted] if wanted else list(MEMORY_LIBRARIES)
    install_bindings = f"Run `pip install 'cuda-bindings=={gpu.cuda_major}.*'`."
    problems: list[Exception] = []
    for name in names:
        try:
            if name == "cuda-bindings" and (version := installed_version(name)):
                require_driver(gpu, f"{name} {version}", version, install_bindings)
            return name, import_module(f"{__package__}.{MEMORY_LIBRARIES[name]}").open_device()
        except (ImportError, OldDriver) as error:
            problems.append(error)
    if isinstance(problems[0], OldDriver):
        raise problems[0]
    causes = "; ".join(map(str, problems))
    remedy = "Run `pip install pycuda`." if wanted == "pycuda" else install_bindings
    raise BackendError(f"TensorRT needs {' or '.join(names)} for GPU memory ({causes}). {remedy}")
