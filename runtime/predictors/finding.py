"""From the built-in finder's candidates to finds, and from finds to crops. Training shares this."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from PIL import Image, ImageOps

from ood_edge.runtime.media.finds import Find, Finds
from ood_edge.runtime.media.images import Original, Preprocessing, decode_crops, size_of
from ood_edge.runtime.media.regions import WHOLE, Region, overlap, shared_areas, to_frame, to_region

FOUND = 0.5
"""The least confidence with which the finder says that a frame holds an animal."""

_FURTHER = 0.8
"""That for a second animal. A false one would spoil the count and the frame's score."""
_SAME_IOU = 0.3
_MOSTLY_INSIDE = 0.5
_MARGIN = 1.3
_LEAST_SIDE = 0.12
"""Of the frame's width. A smaller crop would show noise."""
_CLIPPED_PERCENT = 0.5
_DOUBTED = (0.01, 0.97)
_NEARER_MARGIN, _NEAREST = 2.2, 0.45
_NEARER_WEIGHT = 0.6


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
        shared = shared_areas(xyxy, xyxy[best])
        agree = left & (shared > _SAME_IOU * (areas + areas[best] - shared))
        agree[best] = True
        votes = presence[agree] ** 2 + 1e-12
        box = to_frame(np.average(xyxy[agree], 0, votes).clip(0, 1), roi or WHOLE)
        finds.append(Find("animal", round(float(presence[best]), 6), tuple(box.round(6).tolist())))
        left &= ~agree & (shared < _MOSTLY_INSIDE * np.minimum(areas, areas[best]))
    return tuple(finds)


def nearer_view(find: Find, original: Original, preprocessing: Preprocessing) -> np.ndarray | None:
    """The surroundings of a doubtful find, for the finder to search again. None if it is clear."""
    if not _DOUBTED[0] < find.confidence < _DOUBTED[1]:
        return None
    roi = preprocessing.roi or WHOLE
    starts, ends = to_region(find.xyxy, roi).reshape(2, 2)
    side = np.clip(_NEARER_MARGIN * (ends - starts).max(), _NEAREST, 1)
    region = tuple(to_frame(_window(starts, ends, side), roi).clip(0, 1).tolist())
    return _stretched(decode_crops(original, preprocessing, [region])[0])


def after_nearer_view(find: Find, presence: float) -> Find:
    """The two views' odds are joined, the nearer counting a little more."""
    both = np.clip([find.confidence, presence], 1e-6, 1 - 1e-6)
    logit = np.log(both / (1 - both)) @ (1 - _NEARER_WEIGHT, _NEARER_WEIGHT)
    return find._replace(confidence=round(float(1 / (1 + np.exp(-logit))), 6))


def finds_within(finds: Finds, roi: Region | None) -> Finds:
    return tuple(find for find in finds if overlap(find.xyxy, roi or WHOLE))


def crop_around(xyxy: Region, size_wh: tuple[int, int]) -> Region:
    """A square with a margin, moved or cut so that it lies in the frame."""
    size, (starts, ends) = np.array(size_wh), np.reshape(xyxy, (2, 2))
    side_px = max(_MARGIN * ((ends - starts) * size).max(), _LEAST_SIDE * size[0])
    left, top, right, bottom = _window(starts, ends, np.minimum(side_px / size, 1)).tolist()
    return left, top, right, bottom


def _window(starts: np.ndarray, ends: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The box with these sides that is centred between two corners, and slid into the frame."""
    corner = ((starts + ends - sides) / 2).clip(0, 1 - sides)
    return np.append(corner, np.minimum(corner + sides, 1))


def cut_out(
    original: Original, boxes: Sequence[Region], preprocessing: Preprocessing, side_px: int
) -> list[np.ndarray]:
    """Each box from the original's pixels, with its contrast stretched: night frames are dim."""
    size_wh = size_of(original)
    square = replace(preprocessing, size_px=side_px, height_px=None)
    crops = decode_crops(original, square, [crop_around(box, size_wh) for box in boxes])
    return [_stretched(crop) for crop in crops]


def _stretched(pixels: np.ndarray) -> np.ndarray:
    picture = ImageOps.autocontrast(Image.fromarray(pixels), _CLIPPED_PERCENT, preserve_tone=True)
    return np.asarray(picture)
