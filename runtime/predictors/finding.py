"""From the built-in finder's candidates to finds, and from finds to crops. Training shares this."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from PIL import Image, ImageOps

from ood_edge.runtime.media.finds import Find, Finds
from ood_edge.runtime.media.images import Preprocessing, decode_crops, size_of
from ood_edge.runtime.media.regions import WHOLE, Region, overlap, to_frame
from ood_edge.runtime.predictors.base import Original

FOUND = 0.2
"""The least confidence with which the finder says that a frame holds an animal."""

_FURTHER = 0.8
"""That for a second animal. A false one would spoil the count and the frame's score."""
_SAME_IOU = 0.3
_MOSTLY_INSIDE = 0.5
_MARGIN = 1.3
_LEAST_SIDE = 0.12
"""Of the frame's width. A smaller crop would show noise."""
_CLIPPED_PERCENT = 0.5


def read_finds(presence: np.ndarray, xyxy: np.ndarray, roi: Region | None) -> Finds:
    """The surest find, however faint, and then any other clear ones.

    Args:
        presence: [candidates], the chance that each is part of an animal.
        xyxy: [candidates, 4], the box that each proposes, in shares of `roi`.
    """
    presence, xyxy = presence.astype(np.float64), xyxy.astype(np.float64)
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1).clip(1e-9)
    left, finds = np.ones(len(presence), bool), list[Find]()
    while left.any():
        best = np.flatnonzero(left)[presence[left].argmax()]
        if finds and presence[best] < _FURTHER:
            break
        starts, ends = (
            np.maximum(xyxy[:, :2], xyxy[best, :2]),
            np.minimum(xyxy[:, 2:], xyxy[best, 2:]),
        )
        shared = (ends - starts).clip(0).prod(axis=1)
        agree = left & (shared > _SAME_IOU * (areas + areas[best] - shared))
        agree[best] = True
        votes = presence[agree] ** 2 + 1e-12
        box = to_frame(np.average(xyxy[agree], 0, votes).clip(0, 1), roi or WHOLE)
        finds.append(Find("animal", round(float(presence[best]), 6), tuple(box.round(6).tolist())))
        left &= ~agree & (shared < _MOSTLY_INSIDE * np.minimum(areas, areas[best]))
    return tuple(finds)


def finds_within(finds: Finds, roi: Region | None) -> Finds:
    return tuple(find for find in finds if overlap(find.xyxy, roi or WHOLE))


def crop_around(xyxy: Region, size_wh: tuple[int, int]) -> Region:
    """A square with a margin, moved or cut so that it lies in the frame."""
    size, (starts, ends) = np.array(size_wh), np.reshape(xyxy, (2, 2))
    side_px = max(_MARGIN * ((ends - starts) * size).max(), _LEAST_SIDE * size[0])
    sides = np.minimum(side_px / size, 1)
    corner = ((starts + ends - sides) / 2).clip(0, 1 - sides)
    left, top, right, bottom = np.append(corner, np.minimum(corner + sides, 1)).tolist()
    return left, top, right, bottom


def cut_out(
    original: Original, boxes: Sequence[Region], preprocessing: Preprocessing, side_px: int
) -> list[np.ndarray]:
    """Each box from the original's pixels, with its contrast stretched: night frames are dim."""
    size_wh = size_of(original)
    square = replace(preprocessing, size_px=side_px, height_px=None)
    crops = decode_crops(original, square, [crop_around(box, size_wh) for box in boxes])
    pictures = map(Image.fromarray, crops)
    return [
        np.asarray(ImageOps.autocontrast(picture, _CLIPPED_PERCENT, preserve_tone=True))
        for picture in pictures
    ]
