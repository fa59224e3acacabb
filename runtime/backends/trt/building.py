"""Running the builder's process, and hearing how it ends."""

import signal
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from ood_edge.runtime.backends.trt import builder
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log

PROGRESS_EVERY_S = 5
LOG_LINES = 500


class BuildFailed(BackendError):
    """It was not interrupted, so it would most likely fail again."""


def run_builder(graph: Path, options: list[str], work: Path, log_file: Path) -> None:
    """`log_file` gets the last of TensorRT's warnings and errors, however the build ends."""
    command = [sys.executable, "-m", builder.__name__, str(graph.absolute()), *options]
    said: deque[str] = deque(maxlen=LOG_LINES)
    reported = 0.0
    with subprocess.Popen(
        command,
        cwd=work,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                if not line.startswith(builder.PROGRESS):
                    said.append(line.strip())
                elif time.monotonic() - reported >= PROGRESS_EVERY_S:
                    log.info("  %s", line.removeprefix(builder.PROGRESS).strip())
                    reported = time.monotonic()
            process.wait()
        finally:
            process.kill()
    log_file.write_text("".join(f"{line}\n" for line in said), encoding="utf-8")
    if process.returncode in (-signal.SIGINT, -signal.SIGTERM):
        raise BackendError(f"The engine build for {graph} was stopped. Run again.")
    if process.returncode != 0:
        raise BuildFailed(f"{_cause(graph, process.returncode, said)} Its log is {log_file}.")


def _cause(graph: Path, status: int, said: deque[str]) -> str:
    for line in said:
        if line.startswith(builder.FAILURE):
            return line.removeprefix(builder.FAILURE)
    if status == -getattr(signal, "SIGKILL", 9):
        return (
            f"The engine build for {graph} was killed, most likely for lack of memory. Stop other "
            "programs or add swap, then run `ood-edge engine BUNDLE`."
        )
    return (
        f"The engine build for {graph} crashed (status {status}; "
        f"{said[-1] if said else 'no message'}). Run `ood-edge doctor`, or use another --backend."
    )
