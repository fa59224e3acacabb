"""Whether a file holds the picture that a row is about."""

import os
from functools import lru_cache
from pathlib import Path

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.identity import image_id, picture_hash, video_frame_id
from ood_edge.runtime.media.images import read_file
from ood_edge.runtime.media.video import video_hash
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath, sha256_file

_FILES_REMEMBERED = 4096


def holds(path: StrPath, row: Result) -> bool:
    """False for a file that cannot be read."""
    name = os.fspath(path)
    try:
        status = os.stat(name)
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not os.path.isfile(name):
            return False
        if row.file is not None:
            return row.file.picture == _picture_at(name, row.frame is not None, version)
        # A row without `file` still has its first id, which was made from the exact bytes.
        if row.frame is None:
            return row.id == image_id(row.source, read_file(name))
        return row.id == video_frame_id(row.source, _checksum_at(name, version), row.frame)
    except (OSError, OodEdgeError):
        return False


@lru_cache(_FILES_REMEMBERED)
def _picture_at(path: str, is_video: bool, version: tuple[int, ...]) -> str:
    return video_hash(path) if is_video else picture_hash(read_file(path))


@lru_cache(_FILES_REMEMBERED)
def _checksum_at(path: str, version: tuple[int, ...]) -> str:
    return sha256_file(Path(path))
