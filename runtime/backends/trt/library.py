"""Importing TensorRT, and hearing what it says."""

import re
from collections import deque
from functools import cache
from importlib import import_module
from typing import Any

from ood_edge.runtime.backends.nvidia import l4t_version
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log

OLDEST = (10, 3)


class TensorRt:
    """The `tensorrt` module as `api`, and the one logger that it keeps for the whole process."""

    def __init__(self, api: Any) -> None:
        self.api = api
        self._errors: deque[str] = deque(maxlen=4)
        errors = self._errors

        class Logger(api.ILogger):
            def __init__(self) -> None:
                api.ILogger.__init__(self)

            def log(self, severity: Any, msg: str) -> None:
                log.debug("TensorRT: %s", msg)
                if severity in (api.ILogger.Severity.INTERNAL_ERROR, api.ILogger.Severity.ERROR):
                    errors.append(msg)

        self.logger = Logger()

    def require(self, result: Any, step: str) -> Any:
        """TensorRT reports failure as None or False, and gives the cause only to its logger."""
        if result is not None and result is not False:
            return result
        cause = "; ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        memory = re.search("out ?of ?memory|insufficient", cause, re.IGNORECASE)
        remedy = "Stop other programs to free memory" if memory else "Run `ood-edge doctor`"
        raise BackendError(
            f"TensorRT could not {step}: {cause}. {remedy}, or use another --backend."
        )


@cache
def import_tensorrt() -> TensorRt:
    """Only after `probe_gpu` has found a GPU."""
    try:
        api = import_module("tensorrt")
    except (ImportError, OSError) as error:
        remedy = (
            "JetPack supplies it: make the environment with `python3 -m "
            "venv --system-site-packages`."
            if l4t_version()
            else "Run `pip install '.[tensorrt]'` in the ood-edge checkout."
        )
        raise BackendError(f"TensorRT cannot be imported ({error}). {remedy}") from error
    if tuple(int(part) for part in api.__version__.split(".")[:2]) < OLDEST:
        raise BackendError(
            f"TensorRT {api.__version__} is too old. Install 10.3 or newer (JetPack 6.1)."
        )
    return TensorRt(api)
