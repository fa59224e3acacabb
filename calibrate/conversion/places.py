"""What the camera-trap formats share: relative paths, and boxes in shares of the frame."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results import Detection, Result

T = TypeVar("T")

EMPTY_CLASSES = ("empty", "blank")


def by_relative_path(results: Iterable[Result], keep: Callable[[Result], T]) -> dict[str, T]:
    """`keep` of each result, by its path from the folder that holds every source."""
    kept, folders, count = {}, set(), 0
    for result in results:
        if result.source is None or result.root is None:
            raise OodEdgeError("Some results have no file, which this format needs. Use --to csv.")
        source = os.path.abspath(result.source)
        alone = result.source == result.root
        folders.add(os.path.dirname(source) if alone else os.path.abspath(result.root))
        kept[source] = keep(result)
        count += 1
    if count > len(kept):
        log.warning("Left out %d results whose file was later scored again.", count - len(kept))
    top = os.path.commonpath(list(folders))
    return {Path(source).relative_to(top).as_posix(): value for source, value in kept.items()}


def shares(box: Detection, result: Result) -> list[float]:
    """Left, top, width and height."""
    left, top, right, bottom = box.xyxy_px
    sides = [result.width or 1, result.height or 1] * 2
    xywh = left, top, right - left, bottom - top
    return [round(value / side, 6) for value, side in zip(xywh, sides, strict=True)]
