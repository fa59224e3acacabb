"""The one path from an image file to model pixels, for training, calibration and `run`."""

import io
import math
import os
import stat
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from PIL import Image, UnidentifiedImageError

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.jpeg import decode_jpeg
from ood_edge.runtime.media.metadata import Metadata, metadata_of
from ood_edge.runtime.storage import StrPath

MAX_FILE_BYTES = 256 * 2**20
MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".pgm", ".ppm"}
)
UNREADABLE_SUFFIXES = frozenset(
    {".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".j2k", ".psd", ".exr", ".hdr", ".tga"}
    | {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".srf", ".sr2", ".raf", ".orf"}
    | {".rw2", ".pef", ".srw", ".x3f", ".3fr", ".iiq", ".gpr", ".raw"}
)
"""Pictures that cannot be decoded. Reading one is an error that names its format."""

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright frame."""

_WHOLE: Region = (0, 0, 1, 1)
_MASK_COLOUR = "#808080"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS is the limit here; Pillow's own warning starts lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # One line for each odd EXIF tag.


class Preprocessing(msgspec.Struct, frozen=True):
    """The whole frame, upright, squeezed into a square with no cropping."""

    size_px: int
    resample: Literal["bicubic"] = "bicubic"
    bit_depth: int = 16
    """Bits in use in 16-bit grey files: many cameras store 10 or 12."""
    ignore_regions: tuple[Region, ...] = ()
    """Painted grey before anything is resized or cropped."""


@dataclass(frozen=True)
class DecodedImage:
    pixels: np.ndarray
    """uint8 RGB, [size_px, size_px, 3]."""
    size_wh: tuple[int, int]
    """Of the original, after EXIF rotation."""
    metadata: Metadata
    bits_used: int | None
    """For 16-bit grey, the bits that the brightest pixel needs."""
    damaged: bool
    """It decoded, but part of the file was left over, so the picture may be garbled."""


def read_file(path: StrPath) -> bytes:
    """The bytes of an image file, within the size limit."""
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
    with _as_image_errors():
        opened = _Opened(image, preprocessing)
        pixels = opened.view(crop or _WHOLE)
    return DecodedImage(pixels, opened.size_wh, opened.metadata, opened.bits_used, opened.damaged)


def decode_crops(
    image: bytes | np.ndarray, preprocessing: Preprocessing, crops: Sequence[Region]
) -> list[np.ndarray]:
    """The pixels that `decode` gives for each crop, with the work shared."""
    with _as_image_errors():
        opened = _Opened(image, preprocessing) if crops else None
        return [opened.view(crop) for crop in crops] if opened else []


@contextmanager
def _as_image_errors() -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(
            f"not an image in a known format ({', '.join(FORMATS)}), or its header is damaged"
        ) from error
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise ImageError(f"the image is damaged ({error}); copy it again") from error


def read_metadata(data: bytes) -> Metadata:
    """What `decode` gives as `metadata`, without decoding a JPEG's pixels."""
    with _as_image_errors():
        return metadata_of(_open(data))


def read_size(path: StrPath) -> tuple[tuple[int, int], bool]:
    """Width and height after EXIF rotation, and whether that swaps them. No pixel is decoded."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            width, height = image.size
            # Pillow already gives a TIFF's size upright.
            turned = image.format != "TIFF" and metadata_of(image).orientation in (5, 6, 7, 8)
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise ImageError(f"cannot be read as an image ({error}); copy it again") from error
    return ((height, width) if turned else (width, height)), turned


def _too_large() -> ImageError:
    return ImageError(
        f"the image is too large: over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    )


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
        self._data = b"" if isinstance(image, np.ndarray) else image
        self._image = _from_array(image) if isinstance(image, np.ndarray) else _open(image)
        if math.prod(self._image.size) > MAX_PIXELS:
            raise _too_large()
        self._is_jpeg = self._image.format in ("JPEG", "MPO")
        self.metadata = metadata_of(self._image)
        if not self._is_jpeg:
            self._image.load()
        # Pillow turns a TIFF upright as it loads.
        self._orientation = 1 if self._image.format == "TIFF" else self.metadata.orientation
        width, height = self._image.size
        self.size_wh = (height, width) if self._orientation in (5, 6, 7, 8) else (width, height)
        self.bits_used: int | None = None
        self.damaged = False
        self._scaled: dict[int, Image.Image] = {}

    def view(self, region: Region) -> np.ndarray:
        side = self._preprocessing.size_px
        left, top, right, bottom = region
        shortest = min(self.size_wh[0] * (right - left), self.size_wh[1] * (bottom - top))
        factor = next(f for f in (8, 4, 2, 1) if f == 1 or shortest // f >= side)
        if factor not in self._scaled:
            self._scaled[factor] = self._scale(factor)
        image = self._scaled[factor]
        if region != _WHOLE:
            image = image.crop(_covering(region, image.size))
        return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC).convert("RGB"))

    def _scale(self, factor: int) -> Image.Image:
        # JPEG decodes straight to 1/2, 1/4 or 1/8 scale. Other formats are averaged down by the
        # same factor, so that the format matters as little as possible.
        image = self._image
        if self._is_jpeg:
            header = _open(self._data) if self._scaled else image  # Decoding can use one up.
            image, self.damaged = decode_jpeg(self._data, header, factor)
        image, self.bits_used = _to_8_bit(image, self._preprocessing.bit_depth)
        if self._orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[self._orientation])
        if not self._is_jpeg and factor > 1:
            image = image.reduce(factor)
        if regions := self._preprocessing.ignore_regions:
            image = image.copy()
            for region in regions:
                image.paste(_MASK_COLOUR, _covering(region, image.size))
        return image


def _open(data: bytes) -> Image.Image:
    if not data:
        raise ImageError("the file is empty (0 bytes); copy it again")
    return Image.open(io.BytesIO(data), formats=FORMATS)


def _covering(region: Region, size_wh: tuple[int, int]) -> tuple[int, int, int, int]:
    """Every pixel that `region` touches, and at least one."""
    width, height = size_wh
    left, top = min(int(region[0] * width), width - 1), min(int(region[1] * height), height - 1)
    right, bottom = math.ceil(region[2] * width), math.ceil(region[3] * height)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _to_8_bit(image: Image.Image, bit_depth: int) -> tuple[Image.Image, int | None]:
    """Return the image in mode L or RGB, and the bits that it used if it was deep grey."""
    if image.mode == "F":
        raise ImageError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's own conversion would clip everything above 255.
        values = np.asarray(image)
        bits_used = int(values.max()).bit_length()
        if bits_used > bit_depth or values.min() < 0:
            raise ImageError(
                f"pixel values run from {values.min()} to {values.max()}, outside the model's "
                f"{bit_depth}-bit range; check the camera, or train with a larger --bit-depth"
            )
        return Image.fromarray((values >> (bit_depth - 8)).astype(np.uint8)), bits_used
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return (image if image.mode in ("L", "RGB") else image.convert("RGB")), None
