"""Pictures for the reviewer: where the flaws are, where a model looked, and what it boxed."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Original, Preprocessing, decode, size_of
from ood_edge.runtime.media.regions import WHOLE, Region, covering_size
from ood_edge.runtime.results.appearance import flaw_levels
from ood_edge.runtime.results.drawing import Mark, draw_flaw_map, draw_heat, draw_marks, write_tag
from ood_edge.runtime.results.row import Flaw, Result
from ood_edge.runtime.storage import atomic_path

_LONG_SIDE_PX = 768
_MOST_STRETCH = 3
_THIN = 3


def heatmap_picture(image: Original, preprocessing: Preprocessing, heat: np.ndarray) -> Image.Image:
    """The image, tinted by `heat` ([rows, columns], any positive scale)."""
    picture = draw_heat(_background(image, preprocessing), heat, preprocessing.roi or WHOLE)
    return draw_marks(picture, region_marks(preprocessing))


def flaw_picture(
    image: Original, preprocessing: Preprocessing, flaw_map: np.ndarray, result: Result
) -> Image.Image:
    """The image, tinted by `flaw_map` on its fixed scale, with the flaws of `result` boxed."""
    picture = _background(image, preprocessing)
    picture = draw_flaw_map(picture, flaw_levels(flaw_map), preprocessing.roi or WHOLE)
    flaws = flaw_marks(result.flaws or (), _size(result))
    return draw_marks(picture, flaws + region_marks(preprocessing))


def boxes_picture(
    image: Original,
    preprocessing: Preprocessing,
    result: Result,
    flaw_map: np.ndarray | None = None,
) -> Image.Image:
    """The image with the boxes of `result`. A review gets a tag, its flaws and their map."""
    sides = np.tile(_size(result), 2)
    marks = [
        Mark.of_box(tuple(box.xyxy_px / sides), box.label, box.confidence, box.status == "review")
        for box in result.detections or ()
    ]
    picture = _background(image, preprocessing)
    if flaw_map is not None and result.flaws:
        picture = draw_flaw_map(picture, flaw_levels(flaw_map), preprocessing.roi or WHOLE)
    marks += flaw_marks(result.flaws or (), _size(result))
    picture = draw_marks(picture, marks + region_marks(preprocessing))
    if result.reasons:
        write_tag(
            picture, f"review: {', '.join(result.reasons)}", (0, picture.height) * 2, "review"
        )
    return picture


def flaw_marks(flaws: Iterable[Flaw], size_wh: tuple[int, int]) -> list[Mark]:
    sides = np.tile(size_wh, 2)
    return [Mark(tuple(flaw.xyxy_px / sides), f"flaw {flaw.score:.1f}", "flaw") for flaw in flaws]


def region_marks(preprocessing: Preprocessing) -> list[Mark]:
    return [Mark(preprocessing.roi, "", "region")] if preprocessing.roi else []


def open_picture(
    image: Original, preprocessing: Preprocessing, side_px: int, crop: Region = WHOLE
) -> Image.Image:
    """The whole frame or its `crop`, in its own shape and at `picture_size`."""
    width, height = picture_size(covering_size(crop, size_of(image)), side_px)
    shown = msgspec.structs.replace(preprocessing, size_px=width, height_px=height)
    return Image.fromarray(decode(image, shown, crop).pixels)


def picture_size(size_wh: tuple[int, int], side_px: int) -> tuple[int, int]:
    """The same shape, `side_px` long. A thin one is longer, so that something can be seen in it."""
    stretch = min(_MOST_STRETCH, max(1, max(size_wh) / min(size_wh) / _THIN))
    width, height = (max(1, int(side * side_px * stretch / max(size_wh))) for side in size_wh)
    return width, height


def _background(image: Original, preprocessing: Preprocessing) -> Image.Image:
    return open_picture(image, preprocessing, max(_LONG_SIDE_PX, min(preprocessing.size_wh)))


def _size(result: Result) -> tuple[int, int]:
    return result.width or 1, result.height or 1


def save_picture(picture: Image.Image, path: Path) -> None:
    try:
        with atomic_path(path) as staged:
            picture.save(staged, "JPEG", quality=88)
    except OSError as error:
        raise OodEdgeError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another folder."
        ) from error
