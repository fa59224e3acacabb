"""Decoding that notices damage, for files and cameras alike."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ood_edge.runtime.media.decoding.opening import MAX_PIXELS
from ood_edge.runtime.media.video.container import picture_stream
from ood_edge.runtime.media.video.damage import Gaps, has_blank_sector

_NOTE_TYPES = {"h264": "6", "hevc": "39|40"}
"""The units (SEI) that hold makers' notes, which many cameras write wrongly."""


class RateLimit:
    """Lets through the first frame of each 1/`fps` seconds."""

    def __init__(self, fps: float | None) -> None:
        self.fps, self._turn = fps, -math.inf

    def turn_at(self, time_s: float) -> int:
        assert self.fps is not None
        return math.floor(time_s * self.fps + 1e-3)

    def allows(self, time_s: float) -> bool:
        if self.fps is None:
            return True
        previous, self._turn = self._turn, self.turn_at(time_s)
        return self._turn != previous


class CheckedPacket(NamedTuple):
    """With what is known of damage before it is decoded."""

    packet: Any
    follows_gap: bool
    is_damaged: bool


def decode_frames(
    container: Any, choose: Callable[[Iterator[CheckedPacket]], Iterator[CheckedPacket]] = iter
) -> Iterator[tuple[Any, bool]]:
    """Each frame, and whether it may be garbled. None stands for a frame that is lost.

    Args:
        choose: gives those of the packets that are to be decoded.
    """
    import av

    stream = picture_stream(container)
    # By default, decoders paper over lost data and say nothing.
    stream.codec_context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
    stream.codec_context.thread_count = 1  # Slice threads skip that check.
    # Frames are built on one another, so damage lasts until the next key frame. They also come
    # out late, so that must be one that went in after the damage.
    garbled, can_recover = False, False
    gaps = Gaps(container, stream)
    checked = (
        CheckedPacket(packet, gaps.precedes(packet), packet.is_corrupt or has_blank_sector(packet))
        for packet in container.demux(stream)
    )
    for packet, follows_gap, is_damaged in choose(checked):
        if follows_gap:
            garbled, can_recover = True, False
            yield None, True
        can_recover = can_recover or packet.is_keyframe
        if is_damaged:
            garbled, can_recover = True, False
        try:
            frames = _decode(packet)
        except av.FFmpegError:
            garbled, can_recover = True, False
            yield None, True
            continue
        for frame in frames:
            if frame.is_corrupt:
                garbled = True
            elif frame.key_frame and can_recover:
                garbled = False
            yield frame, garbled


def _decode(packet: Any) -> list[Any]:
    import av

    try:
        return packet.decode()
    except av.InvalidDataError:
        types = _NOTE_TYPES.get(packet.stream.codec_context.name)
        if types is None or not packet.size:
            raise
        # A bad note is no damage to the picture, but the decoder stops at it all the same.
        stream, size = packet.stream, packet.size
        remover = av.BitStreamFilterContext(f"filter_units=remove_types={types}", stream)
        rest = remover.filter(packet)
        if not rest or rest[0].size >= size:
            raise
        return stream.decode(rest[0])


def to_pixels(frame: Any) -> np.ndarray:
    """RGB, turned and mirrored as a player shows it."""
    from av.sidedata.sidedata import SideDataContainer

    pixels = frame.to_ndarray(format="rgb24")
    # `frame.side_data` would tie the frame into a cycle, and keep its memory until a collection.
    try:
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    except ValueError:  # PyAV 17 cannot list the side data of a frame that has EXIF.
        return np.rot90(pixels, round(frame.rotation / 90))
    if matrix is None:
        return pixels
    # A stored pixel (x, y) is shown at (ax + cy, bx + dy).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    if a < 0:
        pixels = pixels[:, ::-1]
    if d < 0:
        pixels = pixels[::-1]
    return pixels
