"""Parts of a frame, and boxes that are moved between a part and the whole."""

import math

import numpy as np
from numpy.typing import ArrayLike

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright frame."""

WHOLE: Region = (0, 0, 1, 1)


def to_frame(xyxy: ArrayLike, region: Region) -> np.ndarray:
    """Boxes in shares of `region`, as shares of the whole frame."""
    corner, sides = _corner_and_sides(region)
    return corner + np.asarray(xyxy) * sides


def to_region(xyxy: ArrayLike, region: Region) -> np.ndarray:
    """Boxes in shares of the whole frame, as shares of `region`."""
    corner, sides = _corner_and_sides(region)
    return (np.asarray(xyxy) - corner) / sides


def overlap(first: Region, second: Region) -> Region | None:
    left, top = max(first[0], second[0]), max(first[1], second[1])
    right, bottom = min(first[2], second[2]), min(first[3], second[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def area(region: Region) -> float:
    left, top, right, bottom = region
    return (right - left) * (bottom - top)


def shared_areas(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """How much of `box` each of `boxes`, [count, 4], covers."""
    starts, ends = np.maximum(boxes[:, :2], box[:2]), np.minimum(boxes[:, 2:], box[2:])
    return (ends - starts).clip(0).prod(axis=1)


def covering(region: Region, size_wh: tuple[int, int]) -> tuple[int, int, int, int]:
    """Every pixel that `region` touches, and at least one."""
    width, height = size_wh
    left, top = min(int(region[0] * width), width - 1), min(int(region[1] * height), height - 1)
    right, bottom = math.ceil(region[2] * width), math.ceil(region[3] * height)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def covering_size(region: Region, size_wh: tuple[int, int]) -> tuple[int, int]:
    left, top, right, bottom = covering(region, size_wh)
    return right - left, bottom - top


def region_text(region: Region) -> str:
    """As the options take it."""
    return ",".join(f"{edge:g}" for edge in region)


def _corner_and_sides(region: Region) -> tuple[np.ndarray, np.ndarray]:
    left, top, right, bottom = region
    return np.array((left, top) * 2), np.array((right - left, bottom - top) * 2)
