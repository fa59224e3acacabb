"""What the camera-trap formats share: one entry for each file, by its relative path."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ood_edge.calibrate.conversion.observations import Judged
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.run.sources.streams import is_camera

T = TypeVar("T")


def by_relative_path(rows: Iterable[Judged], keep: Callable[[Judged], T]) -> dict[str, list[T]]:
    """`keep` of an image's row, or of a video's rows in order.

    Paths start from the folder that holds every source. Rows with no file are left out.
    """
    files: dict[str, dict[int | None, T]] = {}
    folders, count, fileless = set(), 0, 0
    for row in rows:
        result = row.result
        if result.source is None or result.root is None or is_camera(result.source):
            fileless += 1
            continue
        source = os.path.abspath(result.source)
        alone = result.source == result.root
        folders.add(os.path.dirname(source) if alone else os.path.abspath(result.root))
        frames = files.setdefault(source, {})
        if result.frame in frames or None in frames:  # Another file has taken this one's name.
            frames.clear()
        frames[result.frame] = keep(row)
        count += 1
    if not files:
        raise OodEdgeError(
            "These results are from streams or uploads, and this format lists files. Use --to csv."
        )
    if fileless:
        log.warning("Left out %d results that have no file. --to csv keeps them.", fileless)
    if replaced := count - sum(map(len, files.values())):
        log.warning("Left out %d results whose file was later scored again.", replaced)
    top = os.path.commonpath(list(folders))
    return {
        Path(source).relative_to(top).as_posix(): [
            frames[frame] for frame in sorted(frames, key=lambda frame: frame or 0)
        ]
        for source, frames in files.items()
    }
