"""The one path from an image file to model pixels, for training, calibration and `run`."""

import io
import os
import stat
import warnings
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.jpeg import decode_jpeg
from ood_edge.runtime.storage import StrPath

MAX_FILE_BYTES = 256 * 2**20
MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        "jpg",
        "jpeg",
        "jpe",
        "jfif",
        "png",
        "tif",
        "tiff",
        "bmp",
        "webp",
        "gif",
        "pgm",
        "ppm",
    )
)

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


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    """uint8 RGB, [size_px, size_px, 3]."""
    size_wh: tuple[int, int]
    """Of the original, after EXIF rotation."""
    captured_at: datetime | None
    """The camera's own clock, with no time zone."""
    camera: str
    """Make, model and serial number, as far as EXIF gives them."""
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


def decode(image: bytes | np.ndarray, preprocessing: Preprocessing) -> Frame:
    """Turn an encoded file, or an array of pixels, into what the model sees.

    Raises:
        ImageError: for anything but a whole image within the limits.
    """
    try:
        if isinstance(image, np.ndarray):
            return _preprocess(_from_array(image), b"", preprocessing)
        if not image:
            raise ImageError("the file is empty (0 bytes); copy it again")
        return _preprocess(Image.open(io.BytesIO(image), formats=FORMATS), image, preprocessing)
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


def read_size(path: StrPath) -> tuple[tuple[int, int], bool]:
    """Width and height after EXIF rotation, and whether that swaps them. No pixel is decoded."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            width, height = image.size
            # Pillow already gives a TIFF's size upright.
            turned = image.format != "TIFF" and _read_exif(image)[0] in (5, 6, 7, 8)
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


def _preprocess(image: Image.Image, data: bytes, preprocessing: Preprocessing) -> Frame:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise _too_large()
    side = preprocessing.size_px
    # JPEG decodes straight to 1/2, 1/4 or 1/8 scale. Other formats are averaged down by the same
    # factor, so that the format matters as little as possible.
    factor = next(f for f in (8, 4, 2, 1) if f == 1 or min(width, height) // f >= side)
    is_jpeg = image.format in ("JPEG", "MPO")
    if not is_jpeg:
        image.load()
        width, height = image.size  # Pillow turns a TIFF upright as it loads.
    orientation, captured_at, camera = _read_exif(image)
    image, damaged = decode_jpeg(data, image, factor) if is_jpeg else (image, False)
    image, bits_used = _to_8_bit(image, preprocessing.bit_depth)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        if orientation >= 5:
            width, height = height, width
    if not is_jpeg and factor > 1:
        image = image.reduce(factor)
    pixels = np.asarray(image.resize((side, side), Image.Resampling.BICUBIC).convert("RGB"))
    return Frame(pixels, (width, height), captured_at, camera, bits_used, damaged)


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


def _read_exif(image: Image.Image) -> tuple[int, datetime | None, str]:
    exif = image.getexif()
    try:
        details = exif.get_ifd(ExifTags.IFD.Exif)
    except (ValueError, OSError, TypeError):  # A camera's broken tags do not spoil its picture.
        details = {}
    camera = " ".join(
        str(value).strip("\0 ")
        for value in (
            exif.get(ExifTags.Base.Make),
            exif.get(ExifTags.Base.Model),
            details.get(ExifTags.Base.BodySerialNumber),
        )
        if value
    )
    # The plain DateTime tag is left alone: editors overwrite it with the time of the edit.
    stamp = str(details.get(ExifTags.Base.DateTimeOriginal))
    try:
        captured_at = datetime.fromisoformat(stamp[:19].replace(":", "-", 2))
    except ValueError:
        captured_at = None
    return exif.get(ExifTags.Base.Orientation, 1), captured_at, camera
