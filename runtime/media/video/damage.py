"""Signs of a failing card that decoders miss: blank sectors, and frames that are gone."""

import re
from bisect import bisect
from collections import deque
from typing import Any

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.jpeg import is_doubtful

SECTOR_BYTES = 512

# Far less than a sector, since one can lie across two frames.
_ZEROED, _ERASED = bytes(64), b"\xff" * 400
# MPEG's encoders may pad: with zeros at the end or before a start code, or 0xFF before 0x80.
_UNPADDED = rb"(?<!\0)\0{64,}[^\0\1]|(?<!\xff)\xff{400,}[^\xff\x80]"
_BLANKS = {
    r"h26\d|mpeg\d.*|vc1": _UNPADDED,
    r"hevc": _UNPADDED + rb"|\0{512}\Z",  # Its decoder reads on past the end of its data.
    r"msmpeg.*|wmv\d|vp\d|av1": rb"\0{64}|\xff{400}",
}
"""By codec. Unlike raw and lossless video, these spend next to no bytes on a plain area."""
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"


def has_blank_sector(packet: Any) -> bool:
    codec, data = packet.stream.codec_context.codec.canonical_name, bytes(packet)
    if codec == "mjpeg":
        return _jpeg_has_blank_sector(data)
    if _ZEROED not in data and _ERASED not in data:
        return False
    return any(
        re.fullmatch(codecs, codec) and re.search(blank, data) for codecs, blank in _BLANKS.items()
    )


def _jpeg_has_blank_sector(data: bytes) -> bool:
    scan = data[data.rfind(_JPEG_SCAN) :].partition(_JPEG_END)[0]
    if _ZEROED[:16] not in scan and _ERASED[:16] not in scan:
        return False
    try:  # A plain area can be all zeros too, and the check for stills tells the two apart.
        return is_doubtful(data)
    except (ImageError, OSError):
        return True


class Gaps:
    """Finds where FFmpeg has stepped over an unreadable part, which it does silently."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container = container
        self._indexed: list[int] = []
        if container.format.name == "avi":
            self._indexed = sorted(entry.pos for entry in stream.index_entries)
        # Elsewhere a blank sector can be padding or silence.
        self._is_dense = container.format.name in ("mpegts", "matroska,webm") and not any(
            sound.codec_context and sound.codec_context.name.startswith("pcm")
            for sound in container.streams.audio
        )
        # With B-frames, a jump in time shows a few packets late.
        self._places: deque[int] = deque(maxlen=4)
        self._due: float | None = None

    def precedes(self, packet: Any) -> bool:
        """Whether frames are missing before this packet. Call it for each packet in turn."""
        if packet.pos is None:
            return False
        found = bool(self._places) and (self._skips_index(packet) or self._skips_blank(packet))
        if found:
            self._places.clear()
        self._places.append(packet.pos)
        if packet.dts is not None:
            self._due = packet.dts + 1.5 * (packet.duration or 0)
        return found

    def _skips_index(self, packet: Any) -> bool:
        return bisect(self._indexed, packet.pos) - bisect(self._indexed, self._places[-1]) > 1

    def _skips_blank(self, packet: Any) -> bool:
        if not self._is_dense or None in (self._due, packet.dts) or packet.dts <= self._due:
            return False
        with open(self._container.name, "rb") as file:
            file.seek(self._places[0] // SECTOR_BYTES * SECTOR_BYTES)
            while file.tell() < packet.pos and (sector := file.read(SECTOR_BYTES)):
                if sector == bytes(SECTOR_BYTES):
                    return True
        return False
