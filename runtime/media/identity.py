"""What a photo is known by, wherever its file is and whatever its metadata says."""

import hashlib
import io
import os
import re
import secrets
import struct
from collections.abc import Iterable, Iterator

import msgspec
import xxhash
from PIL import GifImagePlugin, TiffImagePlugin

from ood_edge.runtime.media.decoding import containers, jpeg_layout, opening

_JPEG_END = re.compile(jpeg_layout.END)  # Several times quicker than `bytes.find`.
_PNG_PICTURE = frozenset({b"IHDR", b"PLTE", b"tRNS", b"IDAT"})
_WEBP_PICTURE = frozenset({b"VP8 ", b"VP8L", b"ALPH", b"ANMF"})


class FileFacts(msgspec.Struct, frozen=True, gc=False):
    """The file that a frame came from, as it was when it was read."""

    path: str
    """Absolute."""
    picture: str | None = None
    """Its `picture_hash`, if it could be read. A video's frames all share the video's."""
    size_bytes: int | None = None
    modified_us: int | None = None
    orientation: int = 1
    """EXIF's. It is metadata, but it turns the pixels that boxes are measured in."""

    @classmethod
    def of(cls, path: str, picture: str | None = None) -> "FileFacts":
        try:
            status = os.stat(path)
        except OSError:
            return cls(os.path.abspath(path), picture)
        return cls(os.path.abspath(path), picture, status.st_size, status.st_mtime_ns // 1000)


def image_id(source: str | None, content: bytes) -> str:
    """The id of a photo that is seen for the first time. It keeps that id from then on."""
    digest = hashlib.sha256(os.fsencode(os.path.normpath(source)) if source else b"")
    digest.update(b"\0")
    digest.update(content)
    return digest.hexdigest()[:32]


def video_frame_id(source: str | None, checksum: str, number: int) -> str:
    """The same for a frame of the video whose file has this `checksum`."""
    return image_id(source, f"{checksum} {number}".encode())


def random_id() -> str:
    """For a frame that no path and bytes tell from every other."""
    return secrets.token_hex(16)


def hash_pieces(pieces: Iterable[bytes | memoryview]) -> str:
    digest = xxhash.xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def picture_hash(data: bytes) -> str:
    """A hash of an image file's picture data, without the metadata around it.

    Results store it, so what goes into it must never change.
    """
    try:
        return hash_pieces(_picture_pieces(data))
    except Exception:  # Pillow raises many types. A file that cannot be taken apart is all picture.
        return hash_pieces([data])


def picture_number(picture: str) -> int:
    """A `picture_hash` in 64 bits, as a bundle remembers those of its training images."""
    return int(picture[:16], 16)


def _picture_pieces(data: bytes) -> Iterable[bytes | memoryview]:
    if data.startswith(b"\xff\xd8"):
        return _jpeg_pieces(data)
    if data.startswith(b"\x89PNG"):
        return _png_pieces(data)
    if data.startswith(b"RIFF"):
        return _webp_pieces(data)
    if data.startswith((b"II", b"MM")):
        return _tiff_pieces(data)
    if data.startswith(b"GIF"):
        return _gif_pieces(data)
    return [data]  # BMP and PPM files have no metadata to edit.


def _jpeg_pieces(data: bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    for marker, start, end in jpeg_layout.segments(data):
        if marker == jpeg_layout.SCAN:
            # Previews and other trailers follow the end marker, and editors drop them.
            end_marker = _JPEG_END.search(data, start)
            yield view[start : end_marker.start() if end_marker else len(data)]
            return
        if marker not in jpeg_layout.METADATA:
            yield view[start:end]
    yield view


def _png_pieces(data: bytes) -> Iterator[memoryview]:
    for kind, start, end in containers.png_chunks(data):
        if kind in _PNG_PICTURE:
            yield memoryview(data)[start:end]


def _webp_pieces(data: bytes) -> Iterator[memoryview]:
    if data[8:12] != b"WEBP":
        raise ValueError("another kind of RIFF file")
    view, start = memoryview(data), 12
    while start < len(data):
        kind, length = struct.unpack_from("<4sI", data, start)
        if kind in _WEBP_PICTURE:
            yield view[start + 8 : start + 8 + length]
        start += 8 + length + length % 2


def _tiff_pieces(data: bytes) -> Iterator[bytes | memoryview]:
    image = opening.open_image(data)
    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    tags = image.tag_v2
    yield repr((tags[TiffImagePlugin.IMAGEWIDTH], tags.get(TiffImagePlugin.COLORMAP))).encode()
    yield from containers.tiff_strips(image, data)


def _gif_pieces(data: bytes) -> Iterator[bytes | memoryview]:
    image = GifImagePlugin.GifImageFile(io.BytesIO(data))
    yield repr((image.size, image.info.get("transparency"))).encode()
    yield image.palette.tobytes() if image.palette else b""
    yield memoryview(data)[image.tile[0][2] :]
