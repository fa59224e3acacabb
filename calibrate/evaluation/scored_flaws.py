"""The flaw maps of a test set, each compared with its mask as it comes, and then kept small."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from ood_edge.calibrate.data.mask_pixels import read_mask
from ood_edge.calibrate.data.masks import find_masks
from ood_edge.calibrate.data.samples import list_some
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.pixel_metrics import PixelCounts
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.regions import Region, area, covering, overlap
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.appearance import pack_flaw_map
from ood_edge.runtime.results.row import Flaw

MAX_PIXELS = 1024 * 1024
"""A larger frame is compared at this many."""
TIGHT_TIMES = 4
TIGHT_SHARE = 0.02
"""A tight box is at most so many times the mask's bounding box, or this share of the frame."""


class Aim(NamedTuple):
    """How the first of a frame's flaws lies to its mask."""

    on_flaw: bool
    tight: bool
    iou: float


@dataclass(frozen=True)
class MappedImage:
    flaws: tuple[Flaw, ...]
    packed_map: bytes
    masks: tuple[str, ...] = ()
    """The files of its mask, if they could be read."""
    unreadable: bool = False
    aim: Aim | None = None
    """None unless the mask marks something."""
    out_of_sight: bool = False
    """All that the mask marks is outside the region that the model sees."""


class ScoredFlaws:
    """Only what is unknown counts as a flaw, so known images need no mask.

    Attributes:
        images: one for each image; none if the model gives no flaw map.
    """

    def __init__(self, images: list[ScannedImage], contents: list[str]) -> None:
        self.images: list[MappedImage] = []
        self.pixels = PixelCounts()
        self._scanned, self._contents = images, contents
        self._problems: list[str] = []

    def take_maps(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """The same predictions, less their maps, which would fill the memory."""
        for index, prediction in enumerate(predictions):
            if prediction.flaw_map is not None:
                self.images.append(self._compare(index, prediction, prediction.flaw_map))
            yield replace(prediction, flaw_map=None)
        if self._problems:
            log.warning("These masks cannot be read:\n%s", list_some(self._problems))

    @cached_property
    def _masks(self) -> dict[int, tuple[str, ...]]:
        unknown = {
            index: image.sample
            for index, image in enumerate(self._scanned)
            if self._contents[index] != "known" and not image.sample.crop
        }
        found = find_masks(list(unknown.values()))
        return {index: files for index, files in zip(unknown, found, strict=True) if files}

    def _compare(self, index: int, prediction: Prediction, flaw_map: np.ndarray) -> MappedImage:
        size_wh, files = self._scanned[index].size_wh, self._masks.get(index, ())
        mapped = MappedImage(prediction.flaws(size_wh) or (), pack_flaw_map(flaw_map))
        if not files and not (self._masks and self._contents[index] == "known"):
            return mapped
        try:
            mask = read_masks(files, size_wh, _grid_of(size_wh))
        except ImageError as error:
            self._problems.append(str(error))
            return replace(mapped, unreadable=True)

        left, top, right, bottom = covering(prediction.region, _grid_of(size_wh))
        seen = slice(top, bottom), slice(left, right)
        coarse = Image.fromarray(flaw_map.astype(np.float32))
        values = np.asarray(coarse.resize((right - left, bottom - top), Image.Resampling.BILINEAR))
        self.pixels.add(values, seen, mask, math.prod(size_wh) / mask.size)
        if not mask.any():
            return replace(mapped, masks=files)
        box = tuple(np.divide(mapped.flaws[0].xyxy_px, size_wh * 2).tolist())
        aim, out_of_sight = aim_of(box, mask), not mask[seen].any()
        return replace(mapped, masks=files, aim=aim, out_of_sight=out_of_sight)


def read_masks(
    files: Iterable[str], frame_wh: tuple[int, int], grid_wh: tuple[int, int]
) -> np.ndarray:
    """What any of them marks."""
    mask = np.zeros(grid_wh[::-1], bool)
    for file in files:
        try:
            mask |= read_mask(file, frame_wh, grid_wh)
        except ImageError as error:
            raise ImageError(f"{file}: {error}") from error
    return mask


def bounds_of(mask: np.ndarray) -> Region:
    height, width = mask.shape
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height


def aim_of(box: Region, mask: np.ndarray) -> Aim:
    (height, width), truth = mask.shape, bounds_of(mask)
    left, top, right, bottom = (round(edge) for edge in np.multiply(box, (width, height) * 2))
    on_flaw = bool(mask[top : max(bottom, top + 1), left : max(right, left + 1)].any())
    small = area(box) <= max(TIGHT_TIMES * area(truth), TIGHT_SHARE)
    shared = area(overlap(box, truth) or (0, 0, 0, 0))
    return Aim(on_flaw, bool(on_flaw and small), float(shared / (area(box) + area(truth) - shared)))


def _grid_of(size_wh: tuple[int, int]) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(MAX_PIXELS / math.prod(size_wh)))
    return math.ceil(size_wh[0] * scale), math.ceil(size_wh[1] * scale)
