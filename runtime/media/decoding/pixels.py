"""From pixels of any depth and mode to 8-bit grey or RGB, without copying a large image whole."""

import math

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.opening import open_image

SIDEWAYS = (5, 6, 7, 8)
"""The orientations that swap width and height."""

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOP_LAST = (3, 4, 7, 8)
"""The orientations that store the top of the picture in the last row or column."""
_STRIP_PIXELS = 2**18
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
# N is the machine's own order, which is little-endian wherever a backend runs.
_LOW_BYTE_MODES = {
    f"{channels};16{order}": f"{channels};16{other}"
    for channels in ("RGB", "RGBA", "RGBX")
    for order, other in ("BL", "LB", "NB")
} | {"LA;16B": "RGBA"}


def is_deep_colour(image: Image.Image) -> bool:
    """Whether a file that is not yet loaded has several channels of 16 bits."""
    if len(image.getbands()) < 3:
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    if isinstance(image, ImageFile.ImageFile) and image.format in ("PNG", "PPM"):
        arguments = image.tile[0][3]
        return arguments == ("RGB", 65535) or arguments in _LOW_BYTE_MODES
    return False


def load(image: Image.Image, data: bytes, bit_depth: int) -> int | None:
    """Decode the file `data` into `image`. For 16-bit data, give the bits that are in use."""
    if image.mode == "F":
        raise ImageError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if isinstance(image, ImageFile.ImageFile) and is_deep_colour(image):
        return _load_deep_colour(image, data, bit_depth)
    image.load()
    if not image.mode.startswith("I"):
        return None
    values = (np.asarray(image.crop(box)) for box in _strips(image.size))
    extremes = np.array([(part.min(), part.max()) for part in values])
    lowest, highest = int(extremes.min()), int(extremes.max())
    if highest.bit_length() > bit_depth or lowest < 0:
        raise _out_of_range(f"run from {lowest} to {highest}", bit_depth)
    return highest.bit_length()


def upright_8_bit(image: Image.Image, orientation: int, factor: int, bit_depth: int) -> Image.Image:
    """A loaded image in mode L or RGB, upright, and averaged down by `factor`."""
    if image.mode in ("L", "RGB") and not image.has_transparency_data and orientation == 1:
        return image.reduce(factor) if factor > 1 else image
    width, height = reversed(image.size) if orientation in SIDEWAYS else image.size
    mode = _to_8_bit(image.crop((0, 0, 1, 1)), bit_depth).mode
    result = Image.new(mode, (math.ceil(width / factor), math.ceil(height / factor)))
    for _, top, _, bottom in _strips((width, height)):
        # Where these rows of the upright picture are stored.
        start, end = (height - bottom, height - top) if orientation in _TOP_LAST else (top, bottom)
        box = (start, 0, end, width) if orientation in SIDEWAYS else (0, start, width, end)
        strip = _to_8_bit(image.crop(box), bit_depth)
        if orientation in _UPRIGHT:
            strip = strip.transpose(_UPRIGHT[orientation])
        result.paste(strip.reduce(factor), (0, top // factor))
    return result


def _strips(size_wh: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """Boxes that cover an image from the top. Their height divides by every scale factor."""
    width, height = size_wh
    rows = 8 * math.ceil(_STRIP_PIXELS / width / 8)
    return [(0, top, width, min(top + rows, height)) for top in range(0, height, rows)]


def _to_8_bit(image: Image.Image, bit_depth: int) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion would clip everything above 255.
        return Image.fromarray((np.asarray(image) >> (bit_depth - 8)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _load_deep_colour(image: ImageFile.ImageFile, data: bytes, bit_depth: int) -> int:
    codec, _, offset, arguments = image.tile[0]
    if codec == "raw" and _is_planar(image):  # Pillow would take each byte for a pixel.
        raise _unusual_layout()
    image.load()
    if codec == "ppm":  # Pillow rounds these, so the file's own values are used.
        values = np.frombuffer(data, ">u2", 3 * image.width * image.height, offset)
        values = values.reshape(image.height, image.width, 3)
        bits_used = int(values.max()).bit_length()
    else:
        bits_used = 8 + int(np.max(image.getextrema()[:3])).bit_length()
    # Colour that fills its 16 bits is an ordinary photo, whatever the model's own camera gives.
    if bit_depth == 16 or bits_used == 16:
        return bits_used
    if bits_used > bit_depth:
        raise _out_of_range(f"use {bits_used} bits", bit_depth)
    low_bytes = None if codec == "ppm" else _load_low_bytes(data)
    low_channels = [1, 1, 1] if arguments == "LA;16B" else [0, 1, 2]
    for box in _strips(image.size):
        pixels = np.array(image.crop(box))
        if low_bytes is None:
            part = values[box[1] : box[3]]
        else:
            part = pixels[..., :3].astype(np.uint16) << 8
            part |= np.asarray(low_bytes.crop(box))[..., low_channels]
        pixels[..., :3] = part >> (bit_depth - 8)
        image.paste(Image.fromarray(pixels), box)
    return bits_used


def _load_low_bytes(data: bytes) -> Image.Image:
    image = open_image(data)
    tiles = []
    for codec, box, offset, arguments in image.tile:
        mode, *rest = arguments if isinstance(arguments, tuple) else [arguments]
        if mode not in _LOW_BYTE_MODES or _is_planar(image):
            raise _unusual_layout()
        tiles.append(ImageFile._Tile(codec, box, offset, (_LOW_BYTE_MODES[mode], *rest)))
    image.tile = tiles
    image.load()
    return image


def _is_planar(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2


def _out_of_range(found: str, bit_depth: int) -> ImageError:
    return ImageError(
        f"pixel values {found}, outside the model's {bit_depth}-bit range; check the camera, or "
        "train with a larger --bit-depth"
    )


def _unusual_layout() -> ImageError:
    return ImageError(
        "16-bit colour cannot be read from separate planes, CMYK or text; save it as PNG, or as "
        "an interleaved RGB TIFF"
    )
