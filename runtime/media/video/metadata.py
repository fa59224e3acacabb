"""When a video says that it was taken, and by what camera.

FFmpeg reads the standard tags. It skips makers' own chunks, which hold EXIF, XML or a date in
EXIF's form at a place that differs with each model, so those are searched for.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import BinaryIO

from PIL import Image

from ood_edge.runtime.media.metadata import Metadata, metadata_of, times_in, xmp_property
from ood_edge.runtime.media.video.container import asf_properties, open_video, picture_packets

_MOST_BYTES = 1 << 20
"""Of each chunk, or of a header."""
_MOST_EXIFS = 4
_LOCAL_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "date", "date-eng")
_NAME_TAGS = ("com.apple.quicktime.make", "com.apple.quicktime.model", "make", "model")
_EARLIEST, _LATEST = datetime(1970, 1, 2), datetime(9999, 1, 1)
"""Beyond these lie the values that stand for no time."""

_EXIF_STAMP = re.compile(rb"\d{4}:\d\d:\d\d \d\d:\d\d:\d\d")
_TIFF = re.compile(rb"II\*\0\x08\0\0\0|MM\0\*\0\0\0\x08")
# AVI's chunk, which QuickTime has borrowed, and QuickTime's own.
_LABELLED_STAMP = re.compile(rb"(?:IDIT.{0,4}?|\0\0\0.date)([\w :/-]{14,30})", re.DOTALL)
_AVCHD = re.compile(rb"MDPM.(?:.{5})*?\x18.(...)\x19(....)", re.DOTALL)


def video_metadata(path: str) -> Metadata:
    """Local time goes before UTC. A zone is dropped, since stills have none either."""
    with open_video(path) as container, open(path, "rb") as file:
        tags = {name.lower(): value for name, value in container.metadata.items()}
        header = _header(file, container.format.name)
        first_frame = bytes(next(picture_packets(container), b"")[:_MOST_BYTES])
    exifs = list(_exifs(header + first_frame))
    stamps = [
        *(exif.captured_at for exif in exifs),
        *_LABELLED_STAMP.findall(header),
        xmp_property(header, "exif:DateTimeOriginal"),
        xmp_property(header, "CreationDate value"),  # Sony's XML
        *(tags.get(name) for name in _LOCAL_TAGS),
        _avchd_stamp(first_frame),
        *_EXIF_STAMP.findall(header),
        # Most cameras write their own clock in these too, though the formats call it UTC.
        tags.get("creation_time"),
        xmp_property(header, "xmp:CreateDate"),
        xmp_property(header, "xap:CreateDate"),
        _asf_time(header),
    ]
    times = (time for time in times_in(stamps) if _EARLIEST < time < _LATEST)
    names = [exif.camera for exif in exifs if exif.camera]
    names.append(" ".join(tags[name] for name in _NAME_TAGS if name in tags))
    return Metadata(captured_at=next(times, None), camera=names[0])


def _header(file: BinaryIO, kind: str) -> bytes:
    """The parts of the file in which a date may stand."""
    size = os.fstat(file.fileno()).st_size
    if kind.startswith("mov"):
        return b"".join(_quicktime_boxes(file, 0, size))
    if kind == "avi":
        return b"".join(_riff_chunks(file, size))
    if kind == "asf":
        head = file.read(_MOST_BYTES)
        return head[: int.from_bytes(head[16:24], "little")]
    return b""


def _quicktime_boxes(file: BinaryIO, start: int, end: int, is_top: bool = True) -> Iterator[bytes]:
    while start + 16 <= end:
        file.seek(start)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16))
        length = long_length if length == 1 else length
        if length < 8:
            return
        if kind == b"moov" and is_top:
            yield from _quicktime_boxes(file, start + 8, min(end, start + length), is_top=False)
        elif kind in (b"udta", b"meta", b"uuid"):
            file.seek(start)
            yield file.read(min(length, _MOST_BYTES))
        start += length


def _riff_chunks(file: BinaryIO, end: int) -> Iterator[bytes]:
    start = 12
    while start + 12 <= end:
        file.seek(start)
        kind, length, list_kind = struct.unpack("<4sI4s", file.read(12).ljust(12))
        if kind == b"RIFF" or not length:
            return
        if kind != b"idx1" and list_kind != b"movi":
            file.seek(start)
            yield file.read(min(8 + length, _MOST_BYTES))
        start += 8 + length + length % 2


def _exifs(data: bytes) -> Iterator[Metadata]:
    starts = [found.start() for found in islice(_TIFF.finditer(data), _MOST_EXIFS)]
    blocks = [data[start:] for start in starts]
    # An AVI's `strd` chunk has the directories with no TIFF header, and counts from the first.
    if found := re.search(rb"strd.{4}AVIF.{4}(.*)", data, re.DOTALL):
        directories = found[1]
        header = b"II*\0" + struct.pack("<I", len(directories))
        blocks.append(header + directories[len(header) :] + directories)
    for block in blocks:
        holder = Image.Image()
        holder.info["exif"] = block
        with suppress(Exception):  # Pillow raises many types, and broken tags spoil no picture.
            yield metadata_of(holder)


def _avchd_stamp(frame: bytes) -> str | None:
    """The date and the time of day are in binary-coded decimal."""
    found = _AVCHD.search(frame.replace(b"\0\0\3", b"\0\0"))
    if found is None:
        return None
    digits = (found[1] + found[2]).hex()
    return f"{digits[:8]} {digits[8:]}"


def _asf_time(header: bytes) -> datetime | None:
    _, ticks = asf_properties(header)
    with suppress(OverflowError):
        return datetime(1601, 1, 1) + timedelta(seconds=ticks // 10**7)
    return None
