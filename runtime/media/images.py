"""The one path from an image file to model pixels, for training, calibration and `run`."""

import os
import stat
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import containers, memory, opening, pixels
from ood_edge.runtime.media.decoding.jpeg import decode_jpeg
from ood_edge.runtime.media.metadata import Metadata, metadata_of
from ood_edge.runtime.media.regions import WHOLE, Region, covering
from ood_edge.runtime.storage import StrPath

MAX_FILE_BYTES = 256 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".pgm", ".ppm"}
)
UNREADABLE_SUFFIXES = frozenset(opening.UNREADABLE_FORMATS)
"""Pictures that cannot be decoded. Reading one is an error that names its format."""

_MASK_COLOUR = "#808080"

# Pillow's own warning starts below the limit that applies here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# One line for each odd EXIF tag or broken preview.
warnings.filterwarnings("ignore", module="PIL.(Tiff|Jpeg)ImagePlugin")


class Preprocessing(msgspec.Struct, frozen=True):
    """The frame, upright, squeezed to a fixed size."""

    size_px: int
    """The width."""
    resample: Literal["bicubic"] = "bicubic"
    bit_depth: int = 16
    """Bits in use in 16-bit files: many cameras store 10 or 12."""
    ignore_regions: tuple[Region, ...] = ()
    """Painted grey before anything is resized or cropped."""
    height_px: int | None = None
    """None makes a square."""
    roi: Region | None = None
    """The part of each frame that the model sees. A crop that is asked for takes its place."""

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.size_px, self.height_px or self.size_px

    def blank_pixels(self) -> np.ndarray:
        width, height = self.size_wh
        return np.zeros((height, width, 3), np.uint8)


@dataclass(frozen=True)
class DecodedImage:
    pixels: np.ndarray
    """uint8 RGB, [height, width, 3], of the preprocessing's size."""
    size_wh: tuple[int, int]
    """Of the original, after EXIF rotation."""
    metadata: Metadata
    bits_used: int | None
    """For 16-bit files, the bits that the brightest pixel needs."""
    damaged: bool
    """It decoded, but part of the file is blank or was left over, so the picture may be garbled."""
    region: Region = WHOLE
    """The part of the original that `pixels` show."""


def read_file(path: StrPath) -> bytes:
    """The bytes of an image file, within the size limit."""
    opening.refuse_by_name(path)
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("not a regular file; give an image file")
        if status.st_size > MAX_FILE_BYTES:
            raise ImageError(
                f"the file is too large: {status.st_size >> 20} MiB, over the limit of "
                f"{MAX_FILE_BYTES >> 20} MiB; scale it down"
            )
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ImageError(f"cannot read the file: {error.strerror}") from error


def decode(
    image: bytes | np.ndarray, preprocessing: Preprocessing, crop: Region | None = None
) -> DecodedImage:
    """Turn an encoded file, or an array of pixels, into what the model sees of it or its `crop`.

    Raises:
        ImageError: for anything but a whole image within the limits.
    """
    region = crop or preprocessing.roi or WHOLE
    with opening.as_image_errors():
        opened = _Opened(image, preprocessing)
        (view,) = opened.views([region])
    return DecodedImage(
        view, opened.size_wh, opened.metadata, opened.bits_used, opened.damaged, region
    )


def decode_crops(
    image: bytes | np.ndarray, preprocessing: Preprocessing, crops: Sequence[Region]
) -> list[np.ndarray]:
    """The pixels that `decode` gives for each crop, with the work shared."""
    if not crops:
        return []
    with opening.as_image_errors():
        return _Opened(image, preprocessing).views(crops)


def read_metadata(data: bytes) -> Metadata:
    """What `decode` gives as `metadata`. No pixel is decoded."""
    with opening.as_image_errors():
        return metadata_of(opening.open_image(data))


def size_of(image: bytes | np.ndarray) -> tuple[int, int]:
    """What `decode` gives as `size_wh`. No pixel is decoded."""
    with opening.as_image_errors():
        return _Opened(image, Preprocessing(1)).size_wh


def read_size(path: StrPath) -> tuple[tuple[int, int], bool]:
    """Width and height after EXIF rotation, and whether that swaps them. No pixel is decoded."""
    with opening.as_image_errors():
        image = opening.open_image(read_file(path))
        orientation = _turn_due(image, metadata_of(image))
    return _upright_size(image, orientation), orientation in pixels.SIDEWAYS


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


class _Opened:
    """An image that is decoded at the coarsest scale that each view of it allows."""

    def __init__(self, image: bytes | np.ndarray, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        if isinstance(image, np.ndarray):
            self._data, self._image = b"", _from_array(image)
        else:
            self._data, self._image = image, opening.open_image(image)
        opening.check_size(self._image)
        self._is_jpeg = self._image.format in ("JPEG", "MPO")
        self.metadata = metadata_of(self._image)
        self._orientation = _turn_due(self._image, self.metadata)
        self.size_wh = _upright_size(self._image, self._orientation)
        self.bits_used: int | None = None
        self.damaged = False

    def views(self, regions: Sequence[Region]) -> list[np.ndarray]:
        factors = [self._factor(region) for region in regions]
        views = {}
        with memory.reserve(memory.bytes_to_decode(self._image, len(self._data), min(factors))):
            if not self._is_jpeg:
                containers.check_whole(self._image, self._data)
                self.bits_used = pixels.load(self._image, self._data, self._preprocessing.bit_depth)
            for factor in set(factors):
                scaled = self._scale(factor)
                for index, region in enumerate(regions):
                    if factors[index] == factor:
                        views[index] = self._view(scaled, region)
        return [views[index] for index in range(len(regions))]

    def _factor(self, region: Region) -> int:
        left, top, right, bottom = region
        width, height = self.size_wh[0] * (right - left), self.size_wh[1] * (bottom - top)
        wanted_width, wanted_height = self._preprocessing.size_wh
        for factor in (8, 4, 2):
            if width // factor >= wanted_width and height // factor >= wanted_height:
                return factor
        return 1

    def _view(self, image: Image.Image, region: Region) -> np.ndarray:
        if region != WHOLE:
            image = image.crop(covering(region, image.size))
        image = image.resize(self._preprocessing.size_wh, Image.Resampling.BICUBIC)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def _scale(self, factor: int) -> Image.Image:
        # JPEG decodes straight to 1/2, 1/4 or 1/8 scale. Other formats are averaged down by the
        # same factor, so that the format matters as little as possible.
        image = self._image
        if self._is_jpeg:
            image, self.damaged = decode_jpeg(self._data, image, factor)
            factor = 1
        image = pixels.upright_8_bit(
            image, self._orientation, factor, self._preprocessing.bit_depth
        )
        if regions := self._preprocessing.ignore_regions:
            if image is self._image:
                image = image.copy()
            for region in regions:
                image.paste(_MASK_COLOUR, covering(region, image.size))
        return image


def _turn_due(image: Image.Image, metadata: Metadata) -> int:
    """The orientation that is still to be undone. Pillow itself turns a TIFF upright."""
    return 1 if image.format == "TIFF" else metadata.orientation


def _upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return (image.height, image.width) if orientation in pixels.SIDEWAYS else image.size
