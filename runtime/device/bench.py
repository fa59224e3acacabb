"""`bench`: how fast a bundle runs here. Each pipeline is timed in a process of its own, so that
its peak memory is its own.
"""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from ood_edge.runtime.backends import BACKENDS, open_backend
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.device.apart import run_apart, serve_job
from ood_edge.runtime.device.samples import sample_files, trial_scorer
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

_PLAIN = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Timing(msgspec.Struct, frozen=True):
    """End to end, from a file's name to its answer."""

    backend: str
    plain: bool
    """The baseline: the float32 graph on ONNX Runtime's defaults, after full-size decoding."""
    graph: str | None = None
    images_per_s: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    """Latencies are for one image at a time."""
    peak_memory_mb: float | None = None
    """Host memory, on Linux."""
    error: str | None = None


class _Job(msgspec.Struct, frozen=True):
    bundle: str
    files: list[str]
    backend: str
    plain: bool
    seconds: float


def bench(bundle: StrPath, sources: Sequence[StrPath] = (), seconds: float = 5.0) -> list[Timing]:
    """Time every backend that this machine has, on `sources` or on synthetic 3-megapixel JPEGs."""
    opened = Bundle.open(bundle)
    opened.calibration()
    timings = []
    with sample_files(opened, sources) as files:
        for backend in BACKENDS:
            try:
                open_backend(backend)
            except BackendError as error:
                log.info("%s", error)
            else:
                timings += time_backend(opened, backend, files, seconds)
    if not any(timing.error is None for timing in timings):
        causes = " ".join(str(timing.error) for timing in timings)
        raise BackendError(f"No backend could run {bundle}. {causes} Run `ood-edge doctor`.")
    return timings


def time_backend(bundle: Bundle, backend: str, files: list[str], seconds: float) -> list[Timing]:
    timings = []
    has_plain = backend in _PLAIN and bundle.float_graph is not None
    for plain in (False, True) if has_plain else (False,):
        log.info("Timing %s%s.", "plain ONNX Runtime on " if plain else "", backend)
        job = _Job(str(bundle.path.absolute()), files, backend, plain, seconds)
        try:
            timings.append(run_apart(__name__, job, Timing, quiet=True))
        except BackendError as error:
            timings.append(Timing(backend, plain, error=str(error)))
    return timings


def _time_scorer(job: _Job) -> Timing:
    with trial_scorer(job.bundle, job.backend) as scorer:
        return _measure(job, scorer.model.graph.file, scorer.score, scorer.score_many)


def _time_plain(job: _Job) -> Timing:
    bundle = Bundle.open(job.bundle)
    assert bundle.float_graph is not None
    size_wh, file = bundle.model.preprocessing.size_wh, bundle.float_graph.file
    open_backend(job.backend)  # Loads the CUDA libraries, and proves that the provider starts.
    session = import_onnxruntime().InferenceSession(
        str(bundle.path / file), providers=[_PLAIN[job.backend]]
    )

    def score(path: str) -> object:
        pixels = np.asarray(Image.open(path).convert("RGB").resize(size_wh))
        return session.run(None, {"pixels": pixels[None]})

    return _measure(job, file, score, lambda paths: map(score, paths))


def _measure(
    job: _Job,
    graph: str,
    one: Callable[[str], object],
    many: Callable[[Iterable[str]], Iterable[object]],
) -> Timing:
    def for_a_while() -> Iterable[str]:
        """Whole passes over the files, so that every pipeline sees the same mix."""
        end = time.perf_counter() + job.seconds / 2
        yield from job.files
        while time.perf_counter() < end:
            yield from job.files

    one(job.files[0])
    latencies_ms = []
    for file in for_a_while():
        started = time.perf_counter()
        one(file)
        latencies_ms.append(1000 * (time.perf_counter() - started))
    started = time.perf_counter()
    rate = sum(1 for _ in many(for_a_while())) / (time.perf_counter() - started)
    p50, p99 = np.percentile(latencies_ms, [50, 99]).tolist()
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    peak_mb = int(peak[1]) * 1024 / 1e6 if peak else None
    return Timing(job.backend, job.plain, graph, rate, p50, p99, peak_mb)


if __name__ == "__main__":
    serve_job(lambda job: _time_plain(job) if job.plain else _time_scorer(job), _Job)
