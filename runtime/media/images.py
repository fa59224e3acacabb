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
from ood_edge.runtime.media.decoding import opening, pixels
from ood_edge.runtime.media.decoding.views import OpenImage, turn_due, upright_size
from ood_edge.runtime.media.metadata import Metadata, metadata_of
from ood_edge.runtime.media.regions import WHOLE, Region
from ood_edge.runtime.storage import StrPath

MAX_FILE_BYTES = 256 * 2**20
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".pgm", ".ppm"}
)
UNREADABLE_SUFFIXES = frozenset(opening.UNREADABLE_FORMATS)
"""Pictures that cannot be decoded. Reading one is an error that names its format."""

Original = bytes | np.ndarray | OpenImage
"""A frame at its full size: a file's bytes, pixels, or either of them from `open_original`."""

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


def open_original(image: Original, preprocessing: Preprocessing) -> OpenImage:
    """The same frame, with which later calls from one thread share their decoding.

    Raises:
        ImageError: for anything but an image within the limits.
    """
    reading = preprocessing.bit_depth, preprocessing.ignore_regions
    if isinstance(image, OpenImage):
        if (image.bit_depth, image.ignore_regions) == reading:
            return image
        image = image.content
    with opening.as_image_errors():
        return OpenImage(image, *reading)


def decode(
    image: Original, preprocessing: Preprocessing, crop: Region | None = None
) -> DecodedImage:
    """Turn an encoded file, or an array of pixels, into what the model sees of it or its `crop`.

    Raises:
        ImageError: for anything but a whole image within the limits.
    """
    region = crop or preprocessing.roi or WHOLE
    opened = open_original(image, preprocessing)
    (view,) = decode_crops(opened, preprocessing, [region])
    return DecodedImage(
        view, opened.size_wh, opened.metadata, opened.bits_used, opened.damaged, region
    )


def decode_crops(
    image: Original, preprocessing: Preprocessing, crops: Sequence[Region]
) -> list[np.ndarray]:
    """The pixels that `decode` gives for each crop, with the work shared."""
    if not crops:
        return []
    with opening.as_image_errors():
        return open_original(image, preprocessing).views(crops, preprocessing.size_wh)


def read_metadata(data: bytes) -> Metadata:
    """What `decode` gives as `metadata`. No pixel is decoded."""
    with opening.as_image_errors():
        return metadata_of(opening.open_image(data))


def size_of(image: Original) -> tuple[int, int]:
    """What `decode` gives as `size_wh`. No pixel is decoded."""
    opened = image if isinstance(image, OpenImage) else open_original(image, Preprocessing(1))
    return opened.size_wh


def read_size(path: StrPath) -> tuple[tuple[int, int], bool]:
    """Width and height after EXIF rotation, and whether that swaps them. No pixel is decoded."""
    with opening.as_image_errors():
        image = opening.open_image(read_file(path))
        orientation = turn_due(image, metadata_of(image))
    return upright_size(image, orientation), orientation in pixels.SIDEWAYS
