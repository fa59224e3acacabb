"""One job in a process of its own, so that its memory is its own and a crash can be reported."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import TypeVar

import msgspec

from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import cache_dir

J = TypeVar("J")
R = TypeVar("R")


def run_apart(module: str, job: object, result_type: type[R], *, quiet: bool = False) -> R:
    """`module` calls `serve_job`. Raises `BackendError` with its last words if it fails."""
    last_words = ""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as printed:
        with subprocess.Popen(
            [sys.executable, "-m", module],
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=os.environ | {"OOD_EDGE_CACHE": str(cache_dir().absolute())},
        ) as process:
            assert process.stdin is not None
            assert process.stderr is not None
            try:
                with process.stdin:
                    process.stdin.write(msgspec.json.encode(job))
                for line in process.stderr:
                    last_words = line.decode(errors="replace").strip() or last_words
                    log.log(logging.DEBUG if quiet else logging.INFO, "  %s", last_words)
                process.wait()
            finally:
                process.kill()
        printed.seek(0)
        if process.returncode == 0:  # Libraries print too, so only the last line is the result.
            return msgspec.json.decode(printed.read().splitlines()[-1], type=result_type)
    if process.returncode == 1 and last_words:
        raise BackendError(last_words)
    raise BackendError(f"It crashed with status {process.returncode}. {last_words}".strip())


def serve_job(work: Callable[[J], object], job_type: type[J]) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        result = work(msgspec.json.decode(sys.stdin.buffer.read(), type=job_type))
    except OodEdgeError as error:
        sys.exit(" ".join(str(error).split()))
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(result))
