"""Which pixels a mask marks, however it was saved."""

import functools

import numpy as np
from PIL import Image, ImageChops, ImageOps

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import opening
from ood_edge.runtime.media.images import read_file

_FAINT = 32
"""Values below this are class numbers, or in a JPEG, noise."""
_MOST_SHADES = 4
"""With more, the shades are a soft edge, and not one for each kind of flaw."""


def read_mask(path: str, frame_wh: tuple[int, int], grid_wh: tuple[int, int]) -> np.ndarray:
    """[rows, columns] of `grid_wh`: whether any marked pixel lies there, so no thin crack is lost.

    Raises:
        ImageError: if the file cannot be read, or lies sideways to a frame of `frame_wh`.
    """
    with opening.as_image_errors():
        image = opening.open_image(read_file(path))
        opening.check_size(image)
        is_jpeg = image.format in ("JPEG", "MPO")
        ImageOps.exif_transpose(image, in_place=True)
        grey = _brightness(image)
    if grey.size == frame_wh[::-1] != frame_wh:
        raise ImageError("it lies sideways to its image; turn it as the upright picture is")
    shades = np.flatnonzero(grey.histogram())
    if is_jpeg:
        limit = max(_FAINT, shades[-1] // 2)
    else:
        limit = 0 if shades[-1] < _FAINT or len(shades) <= _MOST_SHADES else shades[-1] // 2
    marked = grey.point(lambda value: 255 * int(value > limit))
    return np.asarray(marked.resize(grid_wh, Image.Resampling.BOX)) > 0


def _brightness(image: Image.Image) -> Image.Image:
    """8-bit grey, in which any colour is bright and transparency is black."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image)).clip(0)
        top = float(values.max())
        is_small = image.mode != "F" and top <= 255
        return Image.fromarray((values if is_small else values * (255 / (top or 1))).astype("u1"))
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return image.convert("L")
    *colours, alpha = image.convert("RGBA").split()
    grey = functools.reduce(ImageChops.lighter, colours)
    if alpha.getextrema()[0] == 255:
        return grey
    # Black paint on a clear layer marks a flaw too.
    return ImageChops.multiply(grey, alpha) if grey.getbbox() else alpha
