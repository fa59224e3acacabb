"""The chunks of a PNG and the strips of a TIFF, which Pillow decodes without checking them."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from PIL import Image, PngImagePlugin, TiffImagePlugin

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.jpeg import is_doubtful
from ood_edge.runtime.media.decoding.jpeg_layout import ERASED, ZEROED

_PNG_METADATA = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")


def png_chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each chunk, and where its content starts and ends."""
    start = 16
    while start <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start - 8)
        if kind == b"IEND" or not kind.isalpha():
            return
        yield kind, start, start + length
        start += length + 12


def png_info(data: bytes) -> dict[Any, Any]:
    """The metadata that Pillow's `info` has after loading, which includes any behind the pixels."""
    file = io.BytesIO(data)
    stream = PngImagePlugin.PngStream(file)
    for kind, start, end in png_chunks(data):
        if kind in _PNG_METADATA:
            file.seek(start)
            stream.call(kind, start, end - start)
    return stream.im_info


def tiff_strips(image: TiffImagePlugin.TiffImageFile, data: bytes) -> Iterator[bytes]:
    """Its strips or tiles, as they are stored."""
    tags = image.tag_v2
    starts = tags.get(TiffImagePlugin.STRIPOFFSETS) or tags.get(TiffImagePlugin.TILEOFFSETS, ())
    lengths = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags.get(
        TiffImagePlugin.TILEBYTECOUNTS, ()
    )
    if sum(lengths) > len(data):
        raise ImageError("the TIFF is truncated; copy it again")
    for start, length in zip(starts, lengths, strict=False):
        yield data[start : start + length]


def check_whole(image: Image.Image, data: bytes) -> None:
    """Refuse a PNG or TIFF that has lost data. In plain pixels, or in WebP, nothing shows that."""
    if image.format == "PNG":
        is_whole = _has_right_checksums(data)
    elif isinstance(image, TiffImagePlugin.TiffImageFile) and image.info["compression"] != "raw":
        blank = (strip for strip in tiff_strips(image, data) if ZEROED in strip or ERASED in strip)
        is_whole = all(_is_honestly_blank(image, strip) for strip in blank)
    else:
        return
    if not is_whole:
        raise ImageError(f"the {image.format} is truncated or has lost data; copy it again")


def _has_right_checksums(data: bytes) -> bool:
    view = memoryview(data)
    return all(
        zlib.crc32(view[start - 4 : end]) == int.from_bytes(view[end : end + 4], "big")
        for kind, start, end in png_chunks(data)
        if kind == b"IDAT"
    )


def _is_honestly_blank(image: TiffImagePlugin.TiffImageFile, strip: bytes) -> bool:
    compression = image.info["compression"]
    if compression in ("tiff_adobe_deflate", "tiff_deflate"):
        # libtiff stops when it has enough pixels, short of the checksum.
        inflater, room = zlib.decompressobj(), 8 * image.width * image.height + 2**24
        while room > 0 and not inflater.eof and (part := inflater.decompress(strip, 2**24)):
            strip, room = inflater.unconsumed_tail, room - len(part)
        return inflater.eof
    if compression == "jpeg":
        # The tables that all strips share are stored as a JPEG with no picture.
        tables = image.tag_v2.get(TiffImagePlugin.JPEGTABLES, b"")
        return not is_doubtful(strip[:2] + tables[2:-2] + strip[2:])
    return compression != "packbits"  # It stores a run as a count, never as the run itself.
