"""Views of one image, each cut from the coarsest scale that it allows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import containers, jpeg, memory, opening, pixels
from ood_edge.runtime.media.metadata import Metadata, metadata_of
from ood_edge.runtime.media.regions import WHOLE, Region, covering

_MASK_COLOUR = "#808080"


class OpenImage:
    """It keeps each scale that it has decoded, unless that is large. For one thread at a time.

    Attributes:
        size_wh: after EXIF rotation.
        bits_used, damaged: known once there has been a view.
    """

    def __init__(
        self, content: bytes | np.ndarray, bit_depth: int, ignore_regions: tuple[Region, ...]
    ) -> None:
        self.content, self.bit_depth, self.ignore_regions = content, bit_depth, ignore_regions
        self._data = b"" if isinstance(content, np.ndarray) else content
        opening.check_size(self._image)
        self._is_jpeg = self._image.format in ("JPEG", "MPO")
        self.metadata = metadata_of(self._image)
        self._orientation = turn_due(self._image, self.metadata)
        self.size_wh = upright_size(self._image, self._orientation)
        self.bits_used: int | None = None
        self.damaged = self._is_loaded = self._is_plain_jpeg = False
        self._scales: dict[int, Image.Image] = {}

    @cached_property
    def _image(self) -> Image.Image:
        if isinstance(self.content, np.ndarray):
            return _from_array(self.content)
        return opening.open_image(self._data)

    def views(self, regions: Sequence[Region], size_wh: tuple[int, int]) -> list[np.ndarray]:
        """Each region as uint8 RGB, resized to `size_wh`."""
        factors = [self._factor(region, size_wh) for region in regions]
        views: dict[Region, np.ndarray] = {}
        with memory.reserve(self._bytes_to_decode(min(factors))):
            for factor in set(factors):
                own = [one for one, its in zip(regions, factors, strict=True) if its == factor]
                views.update(zip(own, self._views_at(factor, own, size_wh), strict=True))
            if not self._is_jpeg and not memory.is_small(self._image):
                del self._image
                self._is_loaded = False
        return [views[region] for region in regions]

    def _bytes_to_decode(self, factor: int) -> int:
        if self._is_loaded:  # Only a small image stays so.
            return 0
        return memory.bytes_to_decode(self._image, len(self._data), factor)

    def _factor(self, region: Region, wanted_wh: tuple[int, int]) -> int:
        left, top, right, bottom = region
        width, height = self.size_wh[0] * (right - left), self.size_wh[1] * (bottom - top)
        for factor in (8, 4, 2):
            if width // factor >= wanted_wh[0] and height // factor >= wanted_wh[1]:
                return factor
        return 1

    def _views_at(
        self, factor: int, regions: Sequence[Region], size_wh: tuple[int, int]
    ) -> list[np.ndarray]:
        scaled = self._scales.get(factor)
        whole_wh = jpeg.scaled_size(self.size_wh, factor)
        rows = max(covering(region, whole_wh)[3] for region in regions)
        if scaled is None or scaled.height < rows:
            scaled = self._scale(factor, rows)
            if memory.is_small(scaled):
                self._scales[factor] = scaled
        views = []
        for region in regions:
            part = scaled if region == WHOLE else scaled.crop(covering(region, whole_wh))
            part = part.resize(size_wh, Image.Resampling.BICUBIC)
            views.append(np.asarray(part if part.mode == "RGB" else part.convert("RGB")))
        return views

    def _scale(self, factor: int, rows: int) -> Image.Image:
        """Upright and masked, from the top down to `rows` at least."""
        # JPEG decodes straight to 1/2, 1/4 or 1/8 scale. Other formats are averaged down by the
        # same factor, so that the format matters as little as possible.
        if self._is_jpeg:
            image, still_due = self._decode_jpeg(factor, rows), 1
        else:
            image, still_due = self._loaded(), factor
        image = pixels.upright_8_bit(image, self._orientation, still_due, self.bit_depth)
        if self.ignore_regions and image is self._image:
            image = image.copy()
        for region in self.ignore_regions:
            image.paste(_MASK_COLOUR, covering(region, jpeg.scaled_size(self.size_wh, factor)))
        return image

    def _decode_jpeg(self, factor: int, rows: int) -> Image.Image:
        """The first time, it goes through the whole file, which is what shows damage."""
        if self._is_plain_jpeg and self._orientation == 1:
            return jpeg.decode_top(self._data, self._image, factor, rows)
        image, self.damaged, self._is_plain_jpeg = jpeg.decode_jpeg(self._data, self._image, factor)
        return image

    def _loaded(self) -> Image.Image:
        if not self._is_loaded:
            containers.check_whole(self._image, self._data)
            self.bits_used = pixels.load(self._image, self._data, self.bit_depth)
            self._is_loaded = True
        return self._image


def turn_due(image: Image.Image, metadata: Metadata) -> int:
    """The orientation that is still to be undone. Pillow itself turns a TIFF upright."""
    return 1 if image.format == "TIFF" else metadata.orientation


def upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.height, image.width) if orientation in pixels.SIDEWAYS else image.size


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    grey = array.ndim == 2 and array.dtype in (np.uint8, np.uint16)
    colour = array.ndim == 3 and array.shape[2] in (3, 4) and array.dtype == np.uint8
    if not (grey or colour) or array.size == 0:
        raise ImageError(
            f"got a {array.dtype} array of shape {array.shape}; give uint8 [height, width, 3] "
            "RGB, uint8 [height, width, 4] RGBA, or uint8 or uint16 [height, width] grey"
        )
    return Image.fromarray(array)
