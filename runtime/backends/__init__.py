"""The ways to run an ONNX graph, and the order in which `auto` tries them."""

from collections.abc import Iterator
from importlib import import_module

from ood_edge.runtime.backends.base import Backend, Session
from ood_edge.runtime.backends.nvidia import NoGpu
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log

__all__ = ["BACKENDS", "Backend", "Session", "candidate_backends", "open_backend"]

# Fastest first. Each is imported only when it is tried.
BACKENDS = {
    "tensorrt": ("trt.backend", "TensorRtBackend"),
    "cuda": ("ort_cuda", "CudaBackend"),
    "cpu": ("cpu", "CpuBackend"),
}


def open_backend(name: str) -> Backend:
    """Raises `BackendError`, with the remedy, if this machine lacks the backend."""
    if name not in BACKENDS:
        raise BackendError(f"Unknown backend {name!r}. Choose from: auto, {', '.join(BACKENDS)}.")
    module, class_name = BACKENDS[name]
    try:
        return getattr(import_module(f"{__name__}.{module}"), class_name)()
    except BackendError as error:
        raise BackendError(f"The {name} backend is unavailable: {error}") from error


def candidate_backends(name: str) -> Iterator[Backend]:
    """The backend called `name` or, for `auto`, each one that this machine has, fastest first."""
    if name != "auto":
        yield open_backend(name)
        return
    missing = []
    skipped: dict[str, list[str]] = {}
    for candidate in BACKENDS:
        try:
            backend = open_backend(candidate)
        except BackendError as error:
            missing.append(str(error))
            if not isinstance(error.__cause__, NoGpu):
                # The first sentence is the cause; `doctor` gives the remedies.
                skipped.setdefault(str(error.__cause__).split(". ")[0], []).append(candidate)
        else:
            for cause, names in skipped.items():
                log.info("Not using %s: %s.", " or ".join(names), cause)
            skipped.clear()
            yield backend
    if len(missing) == len(BACKENDS):
        raise BackendError("No backend can run here.\n  " + "\n  ".join(missing))
