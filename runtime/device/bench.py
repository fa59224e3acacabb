"""`bench`: how fast a bundle runs here. Each pipeline is timed in a process of its own, so that
its peak memory is its own.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from ood_edge.runtime.backends import BACKENDS, open_backend
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.probes import probe_image
from ood_edge.runtime.errors import BackendError, ImageError, OodEdgeError
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.media.images import decode, read_file
from ood_edge.runtime.progress import log
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath

MAX_FILES = 200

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
    with tempfile.TemporaryDirectory() as scratch:
        files = _readable(opened, sources) if sources else _draw(Path(scratch))
        for backend in BACKENDS:
            try:
                open_backend(backend)
            except BackendError as error:
                log.info("%s", error)
                continue
            for plain in (False, True) if backend in _PLAIN else (False,):
                log.info("Timing %s%s.", "plain ONNX Runtime on " if plain else "", backend)
                job = _Job(str(opened.path.absolute()), files, backend, plain, seconds)
                timings.append(_in_subprocess(job, scratch))
    if not any(timing.error is None for timing in timings):
        causes = " ".join(str(timing.error) for timing in timings)
        raise BackendError(f"No backend could run {bundle}. {causes} Run `ood-edge doctor`.")
    return timings


def _readable(bundle: Bundle, sources: Sequence[StrPath]) -> list[str]:
    """Unreadable files fail fast, and would flatter the figures."""
    files = []
    for found in islice(find_images(sources), MAX_FILES):
        try:
            decode(read_file(found.path), bundle.model.preprocessing)
            files.append(str(Path(found.path).absolute()))
        except ImageError as error:
            log.warning("Leaving out %s: %s", found.path, error)
    if not files:
        raise OodEdgeError(f"No readable images in {', '.join(map(str, sources))}. Check the path.")
    return files


def _draw(folder: Path) -> list[str]:
    files = [str(folder / f"{index}.jpg") for index in range(8)]
    for index, file in enumerate(files):
        # Tiled, for about as much detail to decode as a real photograph has.
        Image.fromarray(np.tile(probe_image(index, 256), (6, 8, 1))).save(file, quality=90)
    return files


def _in_subprocess(job: _Job, folder: str) -> Timing:
    done = subprocess.run(
        [sys.executable, "-m", "ood_edge.runtime.device.bench"],
        input=msgspec.json.encode(job),
        capture_output=True,
        cwd=folder,
    )
    if done.returncode == 0:
        return msgspec.json.decode(done.stdout.splitlines()[-1], type=Timing)
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return Timing(job.backend, job.plain, error=last_words or f"exit status {done.returncode}")


def _time_scorer(job: _Job) -> Timing:
    with Scorer(job.bundle, backend=job.backend) as scorer:
        return _measure(job, scorer.model.graph.file, scorer.score, scorer.score_many)


def _time_plain(job: _Job) -> Timing:
    bundle = Bundle.open(job.bundle)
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


def _main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Job)
    try:
        timing = _time_plain(job) if job.plain else _time_scorer(job)
    except OodEdgeError as error:
        timing = Timing(job.backend, job.plain, error=str(error))
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(timing))


if __name__ == "__main__":
    _main()
