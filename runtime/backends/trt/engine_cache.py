"""This device's engines. Loading an engine runs its native code, so the folder is private, and
an engine is loaded only if its note proves that it was built here, whole, for this very key.
"""

import hashlib
import os
import platform
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ood_edge.runtime.backends.nvidia import Gpu
from ood_edge.runtime.backends.trt import builder
from ood_edge.runtime.backends.trt.building import BuildFailed, run_builder
from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import (
    atomic_path,
    cache_dir,
    read_document,
    sha256_file,
    short_hash,
    write_document,
)

MAX_WORKSPACE_BYTES = 2**30
FAILURE_LASTS_S = 24 * 3600
"""A service must not spend each start on a doomed build, nor give up for good on a full memory."""


class _Note(msgspec.Struct, frozen=True):
    key: str
    sha256: str


@dataclass(frozen=True)
class Engine:
    plan: bytes
    sha256: str


class EngineCache:
    def __init__(self, tensorrt_version: str, gpu: Gpu, float32_attention: bool) -> None:
        self._flags = [builder.FLOAT32_ATTENTION] if float32_attention else []
        self._folder = cache_dir().absolute() / "engines"
        # By default the builder may take all GPU memory, which a Jetson shares with the system.
        self._workspace_bytes = MAX_WORKSPACE_BYTES // (1 if gpu.memory_bytes > 5 * 2**30 else 2)
        self._device = short_hash([tensorrt_version, str(gpu), platform.machine(), sys.platform])

    def path(self, graph_sha256: str) -> Path:
        settings = [self._workspace_bytes, builder.OPTIONS, *self._flags]
        key = short_hash([graph_sha256, self._device, *settings])
        return self._folder / f"{key}.engine"

    def get(self, graph: Path, graph_sha256: str, *, unusable: str | None = None) -> Engine:
        """The graph's engine, built if need be. `unusable` is the checksum of one to replace."""
        path = self.path(graph_sha256)
        try:
            self._make_private()
            if (engine := self._read(path)) and engine.sha256 != unusable:
                return engine
            import filelock  # Slow to import, and most starts build nothing.

            # One lock for all: two builds at once would exhaust a small device.
            lock = filelock.FileLock(self._folder / "lock")
            try:
                held = lock.acquire(timeout=0)
            except filelock.Timeout:
                log.info("Waiting for another process to finish building an engine.")
                held = lock.acquire()
            with held:
                if not (engine := self._read(path)) or engine.sha256 == unusable:
                    _require_no_recent_failure(path)
                    self._build(graph, path)
                    engine = self._read(path)
        except OSError as error:
            raise BackendError(
                f"Cannot use the engine cache {self._folder}: {error.strerror}. Free some space, "
                "or set OOD_EDGE_CACHE to a folder that you can write to."
            ) from error
        if engine is None:
            raise BackendError(f"{path} changed as it was written. Check the disk.")
        return engine

    def forget(self, graph_sha256: str) -> None:
        """Drop an engine, and the timings that would make the builder choose the same kernels."""
        path = self.path(graph_sha256)
        for file in (path.with_suffix(".json"), path, self._timings):
            file.unlink(missing_ok=True)

    def forget_failure(self, graph_sha256: str) -> None:
        self.path(graph_sha256).with_suffix(".failure").unlink(missing_ok=True)

    def log_of(self, graph_sha256: str) -> list[str]:
        """TensorRT's warnings and errors in the last build."""
        file = self.path(graph_sha256).with_suffix(".log")
        return file.read_text(encoding="utf-8").splitlines() if file.exists() else []

    @property
    def _timings(self) -> Path:
        return self._folder / f"{self._device}.timings"

    def _make_private(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if sys.platform == "win32":
            return
        status = self._folder.stat()
        if status.st_uid != os.getuid():
            raise BackendError(
                f"{self._folder} belongs to another user, so its engines cannot be trusted. Set "
                "OOD_EDGE_CACHE to a folder of your own."
            )
        if status.st_mode & 0o077:
            self._folder.chmod(0o700)
        if status.st_mode & 0o022:  # Others could write here, so nothing in it can be trusted.
            for file in (*self._folder.glob("*.json"), *self._folder.glob("*.timings")):
                file.unlink(missing_ok=True)

    def _read(self, path: Path) -> Engine | None:
        try:
            note = read_document(path.with_suffix(".json"), _Note, version=1, remedy="")
            plan = path.read_bytes()
        except (OodEdgeError, FileNotFoundError):
            return None
        whole = note == _Note(path.stem, hashlib.sha256(plan).hexdigest())
        return Engine(plan, note.sha256) if whole else None

    def _build(self, graph: Path, path: Path) -> None:
        again = " The cached one is damaged or not this device's." if path.exists() else ""
        log.info("Building a TensorRT engine for %s. This can take minutes, once.%s", graph, again)
        work = self._folder / "building"
        shutil.rmtree(work, ignore_errors=True)  # What a killed build left.
        work.mkdir()
        try:
            if self._timings.exists():
                shutil.copyfile(self._timings, work / builder.TIMINGS)
            options = [str(self._workspace_bytes), *self._flags]
            run_builder(graph, options, work, path.with_suffix(".log"))
            note = _Note(path.stem, sha256_file(work / builder.ENGINE))
            for name, target in ((builder.ENGINE, path), (builder.TIMINGS, self._timings)):
                with atomic_path(target) as staged:
                    (work / name).replace(staged)
            write_document(path.with_suffix(".json"), note)
        except BuildFailed as error:
            path.with_suffix(".failure").write_text(str(error), encoding="utf-8")
            raise
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _require_no_recent_failure(engine: Path) -> None:
    failure = engine.with_suffix(".failure")
    with suppress(FileNotFoundError):
        # A device with no clock battery can start in the past.
        if abs(time.time() - failure.stat().st_mtime) < FAILURE_LASTS_S:
            raise BackendError(
                f"{failure.read_text(encoding='utf-8', errors='replace')} That was an earlier "
                "build, which only `ood-edge engine BUNDLE` repeats within a day."
            )
        failure.unlink()
