"""Scoring an archive on Ray. Workers read the files; only the caller writes the results."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.images import read_file
from ood_edge.runtime.media.video import frames_of, is_video, read_frames
from ood_edge.runtime.parallel import default_workers, ordered_map
from ood_edge.runtime.progress import log
from ood_edge.runtime.run.local_cluster import start_local
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.record.sighting import Sighter, Sighting
from ood_edge.runtime.scorer import Scorer

FILES_A_TASK = 16
TASKS_A_WORKER = 4
RETRIES = 5

_THREADS_A_GPU = 4


@dataclass(frozen=True)
class _Job:
    """Sent to each worker once."""

    bundles: list[dict[str, bytes]]
    """The files of the bundle and, for a pair, of its classifier."""
    options: RunOptions
    folder: str
    sighter: Sighter
    threads: int


class Cluster:
    def __init__(self, bundle: Bundle, options: RunOptions, sighter: Sighter) -> None:
        try:
            if options.ray == "local":
                start_local(options.workers or default_workers())
            else:
                _connect(str(options.ray))
        except OodEdgeError:
            raise
        except Exception as error:  # Ray raises a bare one when a busy node starts too slowly.
            raise OodEdgeError(
                f"Cannot use --ray {options.ray}: {str(error).rstrip('.')}. Check the address with "
                "`ray status`, or use --ray local."
            ) from error
        import ray

        resources = ray.cluster_resources()
        gpus = 0 if options.backend == "cpu" else int(resources.get("GPU", 0))
        self._workers = options.workers or gpus or max(1, int(resources.get("CPU", 1)))
        self._task = _as_task(min(gpus, 1))
        bundles = [_files_of(part) for part in bundle.parts]
        threads = _THREADS_A_GPU if gpus else 1
        self._job = ray.put(_Job(bundles, options, os.getcwd(), sighter, threads))
        log.info("Scoring on Ray. %s workers: %d.", "GPU" if gpus else "CPU", self._workers)

    def score(self, files: Iterable[SourceFile]) -> Generator[Sighting, None, None]:
        """In order. A dead worker's files go to another."""
        pending: deque[tuple[SourceFile, Any]] = deque()
        for batch in _batches(files):
            # In a tuple, Ray hands over the reference itself and does not unpack the job each time.
            pending.append((batch[0], self._task.remote((self._job,), batch)))
            if len(pending) >= TASKS_A_WORKER * self._workers:
                yield from _collect(*pending.popleft())
        while pending:
            yield from _collect(*pending.popleft())

    def close(self) -> None:
        import ray

        ray.shutdown()


def _as_task(gpus: int) -> Any:
    import ray

    # Without `max_calls`, Ray ends a worker after each GPU task, and its bundle with it.
    return ray.remote(num_gpus=gpus, max_retries=RETRIES, max_calls=0)(_score_files)


def _connect(address: str) -> None:
    import ray

    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)


def _files_of(bundle: Bundle) -> dict[str, bytes]:
    files = (path for path in bundle.path.rglob("*") if path.is_file())
    return {path.relative_to(bundle.path).as_posix(): path.read_bytes() for path in files}


def _batches(files: Iterable[SourceFile]) -> Iterator[list[SourceFile]]:
    batch = []
    for file in files:
        batch.append(file)
        if len(batch) == FILES_A_TASK or is_video(file.path):
            yield batch
            batch = []
    if batch:
        yield batch


def _collect(first: SourceFile, task: Any) -> list[Sighting]:
    import ray

    try:
        outcome = ray.get(task)
    except ray.exceptions.RayError as error:
        raise OodEdgeError(
            f"Ray could not score the files from {first.path} on: "
            f"{str(error).strip().splitlines()[-1]} Check that each node has this version of "
            "ood-edge and memory to spare, then run again: with -o, what was scored is skipped."
        ) from error
    if isinstance(outcome, str):
        raise OodEdgeError(f"On a Ray worker: {outcome}")
    return list(outcome)


def _score_files(reference: tuple[Any], files: list[SourceFile]) -> list[Sighting] | str:
    """A failure comes back as its message."""
    try:
        job, scorer = _load(reference[0])

        def sight(item: SourceFile | Frame) -> Sighting:
            return _without_pixels(job.sighter.sight(item, scorer))

        items = (item for file in files for item in frames_of(file, job.options.fps, scorer.boxes))
        sightings = list(ordered_map(sight, items, job.threads))
        if any(sighting.failed for sighting in sightings):
            _require_archive({file.root for file in files})
        return sightings
    except OodEdgeError as error:
        return str(error)


def _without_pixels(sighting: Sighting) -> Sighting:
    """The caller seldom needs them, and can read them itself."""
    frame = sighting.frame
    image = partial(_read_again, str(frame.source), frame.number) if frame.image else None
    return replace(sighting, frame=replace(frame, image=image))


def _read_again(path: str, number: int | None) -> bytes | np.ndarray:
    return read_file(path) if number is None else dict(read_frames(path, [number]))[number]


@lru_cache(maxsize=1)
def _load(reference: Any) -> tuple[_Job, Scorer]:
    import ray

    job: _Job = ray.get(reference)
    if os.path.isdir(job.folder):
        os.chdir(job.folder)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(job.bundles))]
        for path, files in zip(paths, job.bundles, strict=True):
            for name, content in files.items():
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                (path / name).write_bytes(content)
        return job, job.options.open_scorer(Bundle.open(*paths))


def _require_archive(roots: set[str]) -> None:
    """A node without the archive must stop the run, not call each file unreadable."""
    for root in roots:
        if not (os.listdir(root) if os.path.isdir(root) else os.path.exists(root)):
            raise OodEdgeError(f"{root} is missing or empty. Mount it at that path on every node.")
