"""Leaving out the frames that `--fps` drops, and that no frame which it keeps is built on."""

import heapq
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from ood_edge.runtime.media.video.container import picture_stream
from ood_edge.runtime.media.video.decoding import CheckedPacket, RateLimit

_ONE_FRAME_A_PACKET = ("mov", "avi", "matroska")
_MOST_REORDERED = 16
"""H.264's limit on the frames that may be stored ahead of one that is shown before them."""
_MOST_WAITING_BYTES = 32 * 2**20

# The types of unit in ITU-T H.264, table 7-1.
_SLICE, _FRESH_SLICE = 1, 5
_NOTES_AND_PADDING = {6, 9, 12}
_UNIT_START = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)


class _Role(Enum):
    FRESH = auto()
    """Neither it nor any later frame is built on an earlier one."""
    BUILT_ON = auto()
    SPARE = auto()
    """No frame is built on it."""


def stamp_s(container: Any, item: Any) -> float | None:
    """When a frame, or the one in a packet, is shown."""
    # These two store only when a frame is decoded, and FFmpeg's guesses at the rest jump about.
    if container.format.name in ("avi", "asf"):
        return None if item.dts is None else float(item.dts * item.time_base)
    if item.pts is None:
        return None
    return float(item.pts) * item.time_base.numerator / item.time_base.denominator


class Skipper:
    """For Motion JPEG and H.264. From the first sign of damage or disorder, it skips nothing.

    Pass the packets through `needed`, and tell `shown` of each frame that is decoded.
    """

    def __init__(self, container: Any, limit: RateLimit) -> None:
        self._container, self._limit = container, limit
        self._codec = codec = picture_stream(container).codec_context
        self._is_on = (
            limit.fps is not None
            and codec.codec.canonical_name in ("h264", "mjpeg")
            and container.format.name.startswith(_ONE_FRAME_A_PACKET)
            and not (container.format.name == "avi" and codec.has_b_frames)
        )
        # Reordered frames must first prove that their times are in the order of showing.
        self._frames_to_see = _MOST_REORDERED if codec.has_b_frames else 1
        self._first_s: float | None = None
        self._last_s = -math.inf
        self._recent_s: deque[float] = deque(maxlen=_MOST_REORDERED)
        self._skipped_s: list[float] = []

    def needed(self, packets: Iterable[CheckedPacket]) -> Iterator[CheckedPacket]:
        waiting: list[tuple[CheckedPacket, float]] = []
        waiting_bytes, has_started = 0, False
        for checked in packets:
            packet = checked.packet
            if checked.follows_gap or checked.is_damaged:
                self._is_on = False
            role, may_wait = self._role(packet) if self._is_on else (_Role.BUILT_ON, False)
            if role is _Role.FRESH:
                for _, time_s in waiting:
                    heapq.heappush(self._skipped_s, time_s)
                waiting, waiting_bytes, has_started = [], 0, True
            dropped_s = self._time_if_dropped(packet) if self._is_on else None
            may_wait = may_wait and has_started and waiting_bytes < _MOST_WAITING_BYTES
            if dropped_s is None or not may_wait:
                yield from (earlier for earlier, _ in waiting)
                waiting, waiting_bytes = [], 0
                yield checked
            elif role is _Role.SPARE:
                heapq.heappush(self._skipped_s, dropped_s)
            else:
                waiting.append((checked, dropped_s))
                waiting_bytes += packet.size

    def shown(self, time_s: float | None) -> list[float]:
        """The times of the frames skipped just before this one. None is a lost one, or the end."""
        if time_s is None or time_s <= self._last_s:
            self._is_on, time_s = False, math.inf
        elif self._first_s is None:
            self._first_s = time_s
        self._last_s, self._frames_to_see = time_s, self._frames_to_see - 1
        skipped = []
        while self._skipped_s and self._skipped_s[0] < time_s:
            skipped.append(heapq.heappop(self._skipped_s))
        return skipped

    def _time_if_dropped(self, packet: Any) -> float | None:
        """It is dropped for certain if an earlier frame has had the same turn."""
        if not packet.size or packet.is_discard:
            return None
        if (time_s := stamp_s(self._container, packet)) is None:
            return None
        earlier_s = max((one for one in self._recent_s if one < time_s), default=None)
        self._recent_s.append(time_s)
        if earlier_s is None or self._first_s is None or self._frames_to_see > 0:
            return None
        turns = {self._limit.turn_at(one - self._first_s) for one in (earlier_s, time_s)}
        return time_s if len(turns) == 1 else None

    def _role(self, packet: Any) -> tuple[_Role, bool]:
        """And whether it is a frame and no more. The decoder must not miss new settings."""
        if not packet.size:  # It marks the end.
            return _Role.FRESH, False
        if self._codec.codec.canonical_name == "mjpeg":
            return _Role.FRESH, True
        headers = _unit_headers(bytes(packet), self._codec.extradata or b"")
        headers = [header for header in headers if header & 31 not in _NOTES_AND_PADDING]
        types = {header & 31 for header in headers}
        if _FRESH_SLICE in types:
            return _Role.FRESH, types == {_FRESH_SLICE}
        is_built_on = any(header >> 5 for header in headers)
        return _Role.BUILT_ON if is_built_on else _Role.SPARE, types == {_SLICE}


def _unit_headers(data: bytes, extradata: bytes) -> list[int]:
    """The first byte of each H.264 unit. It follows either a start code or the unit's length."""
    if not extradata.startswith(b"\1") or len(extradata) < 5:
        return [header[0] for header in _UNIT_START.findall(data)]
    width, start, headers = 1 + (extradata[4] & 3), 0, []
    while start + width < len(data):
        headers.append(data[start + width])
        start += width + int.from_bytes(data[start : start + width], "big")
    return headers
