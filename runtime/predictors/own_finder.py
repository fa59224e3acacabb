"""Finding animals with the user's own ONNX detector, which `build --finder` put in the bundle."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.backends import Session
from ood_edge.runtime.backends.base import Outputs
from ood_edge.runtime.bundle.own_finder import FinderLayout, OwnFinderFacts
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.finds import MAX_FINDS, Find, Finds, surest_first
from ood_edge.runtime.media.images import Original, Preprocessing, decode, size_of
from ood_edge.runtime.media.regions import (
    WHOLE,
    Region,
    covering_size,
    shared_areas,
    to_frame,
    to_region,
)

_BAR_GREY = 114
_PROBED = 10
# A raw YOLO head gives many boxes for one animal. The others seldom give two, and then near twins.
_SAME_IF_RAW, _SAME_OTHERWISE = 0.45, 0.8


class Candidates(NamedTuple):
    xyxy: np.ndarray
    """In shares of the graph's input."""
    confidences: np.ndarray
    classes: np.ndarray


class OwnFinder:
    """Many threads may call it at once.

    Args:
        preprocessing: the model's, for its region, its ignored regions and its bit depth.
    """

    def __init__(
        self, session: Session, facts: OwnFinderFacts, preprocessing: Preprocessing
    ) -> None:
        self._session, self._facts, self._preprocessing = session, facts, preprocessing

    def find(self, original: Original) -> Finds:
        """In shares of the whole frame.

        Raises:
            ImageError: if the image cannot be decoded, or the detector's answer makes no sense.
        """
        facts = self._facts
        pixels, shown = fit(original, self._preprocessing, facts.size_wh, facts.layout.in_pixels)
        xyxy, confidences, classes = self._candidates(pixels)
        xyxy = to_region(xyxy, shown).clip(0, 1)
        counts = (confidences >= facts.cut_off) & (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
        if ((classes[counts] < 0) | (classes[counts] >= len(facts.categories))).any():
            raise ImageError(
                f"the finder {facts.name} gave a class that it has no name for; export it with "
                "the `names` of its classes, and build again"
            )
        xyxy = to_frame(xyxy, self._preprocessing.roi or WHOLE)
        is_raw = facts.layout.in_pixels and facts.layout.scores != "class_number"
        finds = []
        for category in sorted(set(filter(None, facts.categories))):
            numbers = [n for n, one in enumerate(facts.categories) if one == category]
            own = np.flatnonzero(counts & np.isin(classes, numbers))
            own = own[np.argsort(-confidences[own], kind="stable")]
            for index in own[_distinct(xyxy[own], _SAME_IF_RAW if is_raw else _SAME_OTHERWISE)]:
                box = tuple(xyxy[index].round(6).tolist())
                finds.append(Find(category, round(float(confidences[index]), 6), box))
        return surest_first(finds)

    def warm_up(self) -> None:
        self.probe(np.zeros((1, 1, 3), np.uint8))

    def probe(self, pixels: np.ndarray) -> np.ndarray:
        """Its highest confidences, to compare backends by. The order of boxes is too fickle."""
        fitted, _ = fit(pixels, Preprocessing(1), self._facts.size_wh, with_bars=False)
        confidences = np.append(self._candidates(fitted).confidences, np.zeros(_PROBED))
        return np.sort(confidences)[::-1][:_PROBED]

    def _candidates(self, pixels: np.ndarray) -> Candidates:
        rows = as_rows(self._session.run(pixels[None]), self._facts.layout.transposed)
        if not np.isfinite(rows).all():
            raise ImageError(
                f"the finder {self._facts.name} gave a number that is not finite; export it in "
                "float32, and build again"
            )
        return read_rows(rows, self._facts.layout, self._facts.size_wh)


def fit(
    original: Original, preprocessing: Preprocessing, size_wh: tuple[int, int], with_bars: bool
) -> tuple[np.ndarray, Region]:
    """The detector's input, and the part of it that the frame fills."""
    width, height = full_width, full_height = size_wh
    if with_bars:
        seen = covering_size(preprocessing.roi or WHOLE, size_of(original))
        scale = min(width / seen[0], height / seen[1])
        width, height = (max(1, round(side * scale)) for side in seen)
    picture = decode(original, replace(preprocessing, size_px=width, height_px=height)).pixels
    left, top = (full_width - width) // 2, (full_height - height) // 2
    pixels = np.full((full_height, full_width, 3), _BAR_GREY, np.uint8)
    pixels[top : top + height, left : left + width] = picture
    right, bottom = left + width, top + height
    return pixels, (left / full_width, top / full_height, right / full_width, bottom / full_height)


def as_rows(outputs: Outputs, transposed: bool) -> np.ndarray:
    """[boxes, numbers]"""
    if "rows" not in outputs:
        columns = outputs["scores"].ravel(), outputs["labels"].ravel()
        return np.column_stack([outputs["boxes"].reshape(-1, 4), *columns])
    rows = outputs["rows"].reshape(outputs["rows"].shape[-2:])
    return rows.T if transposed else rows


def read_rows(rows: np.ndarray, layout: FinderLayout, size_wh: tuple[int, int]) -> Candidates:
    xyxy = rows[:, :4].astype(np.float64) / (size_wh * 2 if layout.in_pixels else 1)
    if layout.boxes == "centres":
        xyxy = np.hstack([xyxy[:, :2] - xyxy[:, 2:] / 2, xyxy[:, :2] + xyxy[:, 2:] / 2])
    if layout.scores == "class_number":
        return Candidates(xyxy, rows[:, 4], rows[:, 5].astype(int))
    scores = rows[:, 5:] * rows[:, 4:5] if layout.scores == "objectness" else rows[:, 4:]
    return Candidates(xyxy, scores.max(axis=1), scores.argmax(axis=1))


def _distinct(xyxy: np.ndarray, same_iou: float) -> list[int]:
    """Non-maximum suppression, of boxes that come with the surest first."""
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    left, kept = np.arange(len(xyxy)), list[int]()
    while len(left) and len(kept) < MAX_FINDS:
        best, left = left[0], left[1:]
        kept.append(int(best))
        shared = shared_areas(xyxy[left], xyxy[best])
        left = left[shared <= same_iou * (areas[left] + areas[best] - shared)]
    return kept
