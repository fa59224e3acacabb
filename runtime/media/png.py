"""The chunks of a PNG file, which Pillow reads only as it decodes, and does not all check."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from PIL import PngImagePlugin

from ood_edge.runtime.errors import ImageError

_METADATA = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")


def chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each chunk, and where its content starts and ends."""
    start = 16
    while start <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start - 8)
        if kind == b"IEND" or not kind.isalpha():
            return
        yield kind, start, start + length
        start += length + 12


def check_checksums(data: bytes) -> None:
    view = memoryview(data)
    for kind, start, end in chunks(data):
        stated = int.from_bytes(view[end : end + 4], "big")
        if kind == b"IDAT" and zlib.crc32(view[start - 4 : end]) != stated:
            raise ImageError("the PNG is truncated or has lost data (bad checksum); copy it again")


def read_info(data: bytes) -> dict[Any, Any]:
    """The metadata that Pillow's `info` has after loading, which includes any behind the pixels."""
    file = io.BytesIO(data)
    stream = PngImagePlugin.PngStream(file)
    for kind, start, end in chunks(data):
        if kind in _METADATA:
            file.seek(start)
            stream.call(kind, start, end - start)
    return stream.im_info
