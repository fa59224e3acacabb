"""Opening an image file without decoding it, and refusing all that is not one picture."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from PIL import ExifTags, Image, ImageFile, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.containers import png_info
from ood_edge.runtime.storage import StrPath

MAX_PIXELS = 120_000_000
MAX_SIDE_PX = 200_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")

_RAW = "camera raw"
_SUFFIXES = {
    "HEIC": ".heic .heif .hif",
    "AVIF": ".avif",
    "JPEG XL": ".jxl",
    "JPEG 2000": ".jp2 .j2k",
    "Photoshop": ".psd",
    "OpenEXR": ".exr",
    "Radiance": ".hdr",
    "Targa": ".tga",
    _RAW: ".3fr .arw .cr2 .cr3 .crw .dng .gpr .iiq .nef .nrw .orf .pef .raf .raw .rw2 .sr2 .srf "
    ".srw .x3f",
}
UNREADABLE_FORMATS = {suffix: name for name, some in _SUFFIXES.items() for suffix in some.split()}
"""Their names, by suffix."""
# For an upload, or a file under another format's name.
_SIGNATURES = {
    "HEIC": re.compile(rb"ftyp(hei|hev|mif1|msf1)"),
    "AVIF": re.compile(rb"ftypavi"),
    "JPEG XL": re.compile(rb"\x0cJXL "),
    "JPEG 2000": re.compile(rb"\x0cjP  "),
    "Photoshop": re.compile(rb"8BPS"),
    _RAW: re.compile(rb"ftypcrx|\0\0\0CR\x02|FUJIFILM|IIRO|IIU\0"),
}
_MOST_THUMBNAILS = 32


def refuse_by_name(path: StrPath) -> None:
    """Many raw files would open as a TIFF, and give their thumbnail."""
    if name := UNREADABLE_FORMATS.get(os.path.splitext(path)[1].lower()):
        raise _unreadable(name)


def open_image(data: bytes) -> ImageFile.ImageFile:
    if not data:
        raise ImageError("the file is empty (0 bytes); copy it again")
    for name, signature in _SIGNATURES.items():
        if signature.search(data[:12]):
            raise _unreadable(name)
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _seek_only_page(image)
    # An MPO is a JPEG with previews behind it.
    elif image.format != "MPO" and getattr(image, "is_animated", False):
        raise ImageError(
            f"the {image.format} is an animation, and only its first frame would be seen; "
            "save each frame as a file of its own, or convert it to a video"
        )
    if image.format == "PNG":
        image.info.update(png_info(data))
    if image.format == "GIF":  # Pillow skips this block.
        image.info["xmp"] = data.partition(b"XMP DataXMP")[2].partition(b"<?xpacket end")[0]
    return image


def check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE_PX:
        raise _too_large()


@contextmanager
def as_image_errors() -> Iterator[None]:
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


def _seek_only_page(image: TiffImagePlugin.TiffImageFile) -> None:
    if ExifTags.Base.DNGVersion in image.tag_v2:
        raise _unreadable(_RAW)
    pages = []
    for _ in islice(ImageSequence.Iterator(image), _MOST_THUMBNAILS):
        # Bit 0 marks a smaller copy of another page, and bit 2 a mask. The older tag says 2.
        is_extra = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101
        if not is_extra and image.tag_v2.get(ExifTags.Base.SubfileType) != 2:
            pages.append(image.tell())
    if len(pages) > 1:
        raise ImageError(
            "the TIFF has several pages, and only the first would be seen; "
            "save each page as a file of its own"
        )
    image.seek(pages[0] if pages else 0)
    if not pages and ExifTags.Base.SubIFDs in image.tag_v2:
        raise _unreadable(_RAW)


def _unreadable(name: str) -> ImageError:
    return ImageError(
        f"{name} files cannot be read; convert it to JPEG or PNG, or set the camera to save JPEG"
    )


def _too_large() -> ImageError:
    return ImageError(
        f"the image is too large: over the limit of {MAX_PIXELS // 10**6} megapixels, or of "
        f"{MAX_SIDE_PX:,} pixels a side; scale it down"
    )
