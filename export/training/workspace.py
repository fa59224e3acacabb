"""A scratch folder that outlives an interruption, so that the same command resumes."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.storage import lock_exclusively

_MARK = "ood-edge.lock"


@contextmanager
def workspace(output: Path, job: str) -> Iterator[Path]:
    """Yield `OUTPUT.partial/JOB`. All of `OUTPUT.partial` is deleted once a job succeeds."""
    root = output.absolute().with_name(f"{output.absolute().name}.partial")
    if root.exists() and not (root / _MARK).exists() and (root.is_file() or any(root.iterdir())):
        raise OodEdgeError(
            f"{root} is in the way, and ood-edge did not make it. Move it, "
            "or choose another output."
        )
    root.mkdir(exist_ok=True)
    with (root / _MARK).open("a") as lock:
        lock_exclusively(lock.fileno(), output)
        (root / job).mkdir(exist_ok=True)
        yield root / job
    shutil.rmtree(root)
