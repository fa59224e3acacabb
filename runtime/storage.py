"""Atomic writes, checksums and tamper-evident JSON documents."""

import hashlib
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from ood_edge.runtime.errors import OodEdgeError

T = TypeVar("T")
StrPath = str | os.PathLike[str]

_LOCK = re.compile(r"\.ood-edge-[0-9a-f]{12}\.lock")
_UNLOCKED = re.compile(r"\.[0-9a-f]{12}\.partial")
"""Version 0.1.0 took no lock, so only their age shows that nobody is writing these."""
_ABANDONED_AFTER_S = 3600
_NAMES_A_WRITE = 100

_writes_until_listing: dict[Path, int] = {}


def cache_dir() -> Path:
    """Where this machine remembers things: `$OOD_EDGE_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("OOD_EDGE_CACHE") or platformdirs.user_cache_dir("ood-edge"))


def sha256_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def short_hash(value: Any) -> str:
    """16 hex digits that identify any JSON-like value, whatever the order of its keys."""
    text = json.dumps(msgspec.to_builtins(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def require_writable(folder: Path) -> None:
    """Create `folder` and prove that files can be made in it, before any work depends on that."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OodEdgeError(
            f"Cannot write in {folder}: {error.strerror}. Choose a folder that you can write to."
        ) from error


def require_outside(output: Path, inputs: list[Path]) -> None:
    """Refuse an output that lies in one of the input folders."""
    for folder in inputs:
        if folder.is_dir() and output.resolve().is_relative_to(folder.resolve()):
            raise OodEdgeError(
                f"{output} is inside the input folder {folder}, and inputs are never written to. "
                "Choose an output somewhere else."
            )


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise OodEdgeError(
            f"{path} already exists, and is never overwritten. Choose another name or delete it."
        )


def require_new_folder(folder: Path) -> None:
    """Refuse a `folder` that holds anything, or that cannot be created."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        require_absent(folder)
    require_writable(folder.absolute().parent)


def lock_exclusively(descriptor: int, name: Path) -> None:
    """Hold an open file against other ood-edge processes until it is closed, on POSIX."""
    if sys.platform == "win32":
        return
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise OodEdgeError(
            f"Another ood-edge process is writing {name}. Use that one, stop it or wait for it."
        ) from error


def sync_folder(folder: Path) -> None:
    """Make the names of new files outlive a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a name to write a file or folder under; it becomes `path` only if all goes well."""
    path = path.absolute()
    with _partial_path(path.parent) as staged:
        yield staged
        for written in _everything_in(staged):
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        staged.replace(path)


def _everything_in(path: Path) -> Iterator[Path]:
    """Unlike `rglob`, it does not remember each name, of which there may be a million."""
    yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)


@contextmanager
def _partial_path(folder: Path) -> Iterator[Path]:
    """A free name in `folder`. Whatever has it is removed afterwards, or by a later process."""
    _clear_leftovers(folder)
    lock = folder / f".ood-edge-{secrets.token_hex(6)}.lock"
    partial = lock.with_suffix(".partial")
    try:
        with lock.open("xb", buffering=0) as held:
            with suppress(OSError):  # Where nothing can be locked, nothing is cleared either.
                lock_exclusively(held.fileno(), lock)
                held.truncate(1)  # Tells a lock that was given up from one that is not yet taken.
            yield partial
    finally:
        _remove(partial)
        lock.unlink(missing_ok=True)


def _clear_leftovers(folder: Path) -> None:
    """At the first write. After that, the larger the folder, the more seldom it is listed."""
    if writes := _writes_until_listing.pop(folder, 0):
        _writes_until_listing[folder] = writes - 1
        return
    names = []
    with suppress(OSError):
        names = os.listdir(folder)
    if len(names) >= _NAMES_A_WRITE:
        _writes_until_listing[folder] = len(names) // _NAMES_A_WRITE
    for name in names:
        with suppress(OSError, OodEdgeError):  # It is in use, or is not this user's to remove.
            if _LOCK.fullmatch(name):
                _clear_if_unlocked(folder / name)
            elif _UNLOCKED.fullmatch(name) and _is_abandoned(folder / name):
                _remove(folder / name)


def _clear_if_unlocked(lock: Path) -> None:
    if lock.stat().st_size:
        with lock.open("r+b") as file:
            lock_exclusively(file.fileno(), lock)
        lock.unlink()  # First, since on Windows this is what fails while its owner lives.
        _remove(lock.with_suffix(".partial"))


def _is_abandoned(partial: Path) -> bool:
    changed = max(path.lstat().st_mtime for path in [partial, *partial.rglob("*")])
    return not partial.is_symlink() and time.time() - changed > _ABANDONED_AFTER_S


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_document(path: Path, document: msgspec.Struct, *, indent: int | None = 2) -> str:
    """Write `document` as JSON with an `id` that hashes the rest of it, and return that id."""
    fields = json.loads(msgspec.json.encode(document))
    fields.pop("id", None)
    identifier = short_hash(fields)
    with atomic_path(path) as staged:
        text = json.dumps({"id": identifier, **fields}, indent=indent, ensure_ascii=False)
        staged.write_text(text + "\n", encoding="utf-8")
    return identifier


def read_document(path: Path, kind: type[T], *, version: int, remedy: str) -> T:
    """Read what `write_document` wrote, refusing a damaged, altered or newer file."""
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        found = fields.get("format_version")
        if isinstance(found, int) and found > version:
            raise OodEdgeError(
                f"{path} has format version {found}, and this ood-edge reads up to {version}. "
                "Upgrade ood-edge."
            )
        if fields.get("id") != short_hash({k: v for k, v in fields.items() if k != "id"}):
            raise OodEdgeError(f"{path} was altered: its checksum does not match. {remedy}")
        return msgspec.convert(fields, kind)
    except (OSError, msgspec.DecodeError, RecursionError) as error:
        raise OodEdgeError(f"{path} is missing or damaged ({error}). {remedy}") from error
