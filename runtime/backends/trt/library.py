"""Importing TensorRT, and hearing what it says."""

import re
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from ood_edge.runtime.backends.nvidia import Gpu, installed_version, l4t_version, require_driver
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log

OLDEST = (10, 3)

_ERRORS = ("INTERNAL_ERROR", "ERROR")
_REMEDIES = {
    "driver version is insufficient": "Update the NVIDIA driver",
    "out ?of ?memory|insufficient (memory|workspace)": "Stop other programs to free memory",
}
_FOR_CUDA_12 = (
    "Run `pip uninstall tensorrt tensorrt-cu13 tensorrt-cu13-libs tensorrt-cu13-bindings`, then "
    "`pip install '.[tensorrt-cu12]'` in the ood-edge checkout."
)


class TensorRt:
    """The `tensorrt` module as `api`, and the one logger that it keeps for the whole process.

    Attributes:
        listener: is given the severity's name and the text of each message.
    """

    def __init__(self, api: Any) -> None:
        self.api = api
        self.listener: Callable[[str, str], None] = partial(log.debug, "TensorRT %s: %s")
        self._errors: deque[str] = deque(maxlen=4)
        hear = self._hear

        class Logger(api.ILogger):
            def __init__(self) -> None:
                api.ILogger.__init__(self)

            def log(self, severity: Any, msg: str) -> None:
                hear(severity.name, msg)

        self.logger = Logger()

    def _hear(self, severity: str, message: str) -> None:
        self.listener(severity, message)
        if severity in _ERRORS:
            self._errors.append(message)

    def require(self, result: Any, step: str) -> Any:
        """TensorRT reports failure as None or False, and gives the cause only to its logger."""
        cause = "; ".join(self._errors.copy()) or "it gave no reason"
        self._errors.clear()  # A step can log errors and succeed. They are not the next one's.
        if result is not None and result is not False:
            return result
        fitting = (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, cause, re.I))
        remedy = next(fitting, "Run `ood-edge doctor`")
        raise BackendError(
            f"TensorRT could not {step}: {cause}. {remedy}, or use another --backend."
        )


@cache
def import_tensorrt(gpu: Gpu) -> TensorRt:
    """It takes what `probe_gpu` found, since TensorRT can crash without a driver that suits it."""
    if version := installed_version("tensorrt-cu13-libs"):
        require_driver(gpu, f"TensorRT {version}", "13", _FOR_CUDA_12)
    try:
        api = import_module("tensorrt")
    except (ImportError, OSError) as error:
        remedy = _how_to_install(gpu, error)
        raise BackendError(f"TensorRT cannot be imported ({error}). {remedy}") from error
    if tuple(int(part) for part in api.__version__.split(".")[:2]) < OLDEST:
        raise BackendError(
            f"TensorRT {api.__version__} is too old. Install 10.3 or newer (JetPack 6.1)."
        )
    return TensorRt(api)


def _how_to_install(gpu: Gpu, error: Exception) -> str:
    if not l4t_version():
        extra = "tensorrt" if gpu.cuda_major >= 13 else "tensorrt-cu12"
        return f"Run `pip install '.[{extra}]'` in the ood-edge checkout."
    if "libnvdla_compiler" in str(error):
        return "Run `sudo apt install nvidia-l4t-dla-compiler`."
    if isinstance(error, ModuleNotFoundError):
        return (
            "JetPack supplies it: run `sudo apt install nvidia-jetpack`, and make the environment "
            "with the system's `python3 -m venv --system-site-packages`."
        )
    return "A part of JetPack is missing. Run `sudo apt install nvidia-jetpack`."
