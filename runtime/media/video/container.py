"""A video file without decoding it: opening it, its hash, and whether it is all there."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from ood_edge.runtime.errors import OodEdgeError, require_extra
from ood_edge.runtime.media.identity import hash_pieces
from ood_edge.runtime.media.video.damage import SECTOR_BYTES

_OPTIONS = {
    # A playlist with a video's name would have FFmpeg fetch whatever it lists.
    "format_whitelist": "avi,mov,matroska,mpegts,mpeg,asf",
    "protocol_whitelist": "none",
}
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_EDGE_BYTES = 1 << 17
"""Enough of a file's start for its header, and of its end for its last packet."""


def require_video() -> None:
    require_extra("video", ("av",), "Videos and cameras need")


def open_container(source: Any, **options: Any) -> Any:
    """`av.open`, for which a maker's tag that is not UTF-8 is no error."""
    import av

    # PyAV 19 does this by itself, and takes no such option. Python 3.10 gets no later than 17.
    if int(av.__version__.partition(".")[0]) < 19:
        options["metadata_errors"] = "ignore"
    return av.open(source, "r", **options)


def require_file(path: str) -> None:
    if not os.path.isfile(path):
        raise OodEdgeError("it is gone, or is not a regular file")


@contextmanager
def open_video(path: str) -> Iterator[Any]:
    require_file(path)
    require_video()
    import av

    try:
        with (
            open(path, "rb") as file,
            open_container(file, container_options=_OPTIONS) as container,
        ):
            yield container
    except av.FFmpegError as error:
        raise OodEdgeError(
            f"it is damaged or no video ({error.strerror}); copy it again"
        ) from error
    except OSError as error:
        raise OodEdgeError(f"{error.strerror}; copy it again") from error


def picture_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise OodEdgeError("it has no video that can be decoded")
    return stream


def video_hash(path: str) -> str:
    """A hash of a video's picture data, without the metadata around it. Nothing is decoded."""
    with open_video(path) as container:
        return hash_pieces(picture_packets(container))


def picture_packets(container: Any) -> Iterator[memoryview]:
    import av

    with suppress(av.FFmpegError):  # The frames before the damage are still scored.
        for packet in container.demux(picture_stream(container)):
            if packet.size:
                yield memoryview(packet)


def asf_properties(head: bytes) -> tuple[int, int]:
    """A WMV file's size, and when it was made, in 100 ns since 1601. A broadcast's are zero."""
    start = head.find(_ASF_PROPERTIES)
    if start < 0 or len(head) < start + 92 or head[start + 88] & 1:
        return 0, 0
    return struct.unpack_from("<QQ", head, start + 40)


def stated_length_s(container: Any) -> float:
    """Zero where the file states none. For MPEG and TS files, FFmpeg only measures what is left."""
    stream = picture_stream(container)
    if container.format.name in ("mpeg", "mpegts"):
        return 0
    if container.format.name == "avi":  # FFmpeg shortens a cut-off AVI's duration, not its count.
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6


def is_cut_off(path: str, container: Any, shown_s: float) -> bool:
    """Whether the file lacks its end, given that its frames have covered `shown_s` seconds.

    Times alone cannot tell: a last frame may be held, and sound may outlast the picture.
    """
    kind, size = container.format.name, os.path.getsize(path)
    is_short = shown_s < stated_length_s(container) - 0.01
    with open(path, "rb") as file:
        head = file.read(_EDGE_BYTES)
        file.seek(max(0, size - _EDGE_BYTES))
        tail = file.read()
        # A copy that is interrupted can have its full size, and zeros for the rest.
        if is_short and tail.endswith(bytes(SECTOR_BYTES)):
            return True
        if kind == "avi":  # Cameras are careless with this size, so frames must be missing too.
            return is_short and _riff_size(file) > size
    if kind == "asf":
        return asf_properties(head)[0] > size
    if kind == "mpegts":
        return not _ends_with_transport_packet(tail)
    if kind == "mpeg":
        return not _ends_with_program_packet(tail)
    if kind.startswith("matroska"):
        return _matroska_size(head) > size
    return any(entry.pos + entry.size > size for entry in picture_stream(container).index_entries)


def _riff_size(file: BinaryIO) -> int:
    """An AVI of over a gigabyte is several RIFF chunks in a row."""
    end = file.seek(0)
    while (header := file.read(8)).startswith(b"RIFF"):
        end = file.seek(end + 8 + int.from_bytes(header[4:], "little"))
    return end


def _matroska_size(head: bytes) -> int:
    start = head.find(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1  # As a live recording writes it.
    length = int.from_bytes(head[start : start + width], "big") & unknown
    return 0 if length == unknown else start + width + length


def _ends_with_transport_packet(tail: bytes) -> bool:
    """Packets start with "G" and have 188 bytes, to which some kinds add 4 before or 16 after."""
    return any(
        set(tail[-last::-step][:4]) == {ord("G")}
        for last, step in ((188, 188), (188, 192), (204, 204))
    )


def _ends_with_program_packet(tail: bytes) -> bool:
    """Each packet has a start code and a length, and an end code may follow the last."""
    tail = tail.removesuffix(b"\0\0\1\xb9")
    start = len(tail)
    while (start := tail.rfind(b"\0\0\1", 0, start)) >= 0:
        if tail[start + 3 : start + 4] >= b"\xbb":
            end = start + 6 + int.from_bytes(tail[start + 4 : start + 6], "big")
            return 0 <= len(tail) - end < SECTOR_BYTES and not tail[end:].strip(b"\0\xff")
    return False
