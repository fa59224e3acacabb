"""The parts of a JPEG file, as ITU-T T.81 annex B lays them out."""

import math
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

SCAN = 0xDA
END = b"\xff\xd9"
METADATA = frozenset({*range(0xE0, 0xF0), 0xFE})
"""The APPn and comment segments."""
# Half of the smallest sector.
ZEROED = bytes(256)
ERASED = b"\xff" * 256

_HUFFMAN_TABLES = 0xC4
_RESTART_INTERVAL = 0xDD
_FRAMES = frozenset({0xC0, 0xC1, 0xC2, 0xC9, 0xCA})
_PROGRESSIVE_FRAMES = frozenset({0xC2, 0xCA})
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"


class Scan(NamedTuple):
    start: int
    """Of its data, in the tidy file."""
    data: bytes
    """Entropy-coded, up to the next marker."""
    zeros_are_flat: bool
    """A run of zero bits codes a flat area. Otherwise it codes what no picture holds."""


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The first picture's: marker, start and end. Padding, or a scan's data, lies between them."""
    end = 2
    while found := _MARKER.search(data, end):
        start = found.start()
        marker = data[start + 1]
        if marker < 0xC0 or marker in (0xD8, 0xD9):
            return
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4], "big")
        yield marker, start, end


def with_height(data: bytes, height: int) -> bytes:
    """The same file, with a header that owns to only this many of its rows."""
    start = 5 + next(start for marker, start, _ in segments(data) if marker in _FRAMES)
    return b"".join([data[:start], height.to_bytes(2, "big"), memoryview(data)[start + 2 :]])


class Layout:
    """What a file holds, up to the scan that completes its picture."""

    def __init__(self, data: bytes) -> None:
        self.scans: list[Scan] = []
        self.has_end = False
        self.has_every_scan = False
        self.lost_a_marker = False
        self._tidy = bytearray(data[:2])
        self._progressive = False
        self._coefficients_due = 0
        self._size_wh = (0, 0)
        self._sampling: dict[int, tuple[int, int]] = {}
        self._restart_interval = 0
        self._first_symbols: dict[int, int] = {}
        position = 2
        for marker, start, end in segments(data):
            gap = data[position:start]
            if (ZEROED in gap or ERASED in gap) and gap.strip(b"\0\xff"):
                self.lost_a_marker = True
            position = end
            if marker in METADATA:
                self._keep_colour_space(data[start:end])
                continue
            # libjpeg takes almost any values, so it would not notice that a segment's end is blank.
            may_end_in_zeros = marker == SCAN and self._progressive
            if data.startswith((ZEROED, ERASED), end - 2) and not may_end_in_zeros:
                self.lost_a_marker = True
            if marker != SCAN:
                self._read_table(marker, data[start:end])
                continue
            following = _MARKER.search(data, end)
            position = following.start() if following else len(data)
            self._read_scan(data[start:end], data[end:position])
            self.has_end = data.startswith(END, position)
            self.has_every_scan = self._coefficients_due <= 0
            if self.has_every_scan:
                break

    def tidy(self) -> bytes:
        """The same picture, with an end marker, and without the quirks that libjpeg warns of."""
        return b"".join([self._tidy, END])

    def _keep_colour_space(self, segment: bytes) -> None:
        if segment.startswith(b"\xff\xe0") and segment.startswith(b"JFIF\0", 4):
            self._tidy += _JFIF
        elif segment.startswith(b"\xff\xee"):  # Adobe's.
            self._tidy += segment

    def _read_table(self, marker: int, segment: bytes) -> None:
        self._tidy += segment
        if marker in _FRAMES:
            height, width, components = struct.unpack_from(">HHB", segment, 5)
            self._size_wh = (width, height)
            for name, factors, _ in struct.iter_unpack("3B", segment[10:]):
                self._sampling[name] = divmod(factors, 16)
            self._coefficients_due = 64 * components
            self._progressive = marker in _PROGRESSIVE_FRAMES
        elif marker == _RESTART_INTERVAL:
            self._restart_interval = int.from_bytes(segment[4:], "big")
        elif marker == _HUFFMAN_TABLES:
            # Each table is its class and number, 16 counts of codes, and then their symbols.
            start = 4
            while start + 17 < len(segment):
                self._first_symbols[segment[start]] = segment[start + 17]
                start += 17 + sum(segment[start + 1 : start + 17])

    def _read_scan(self, header: bytes, data: bytes) -> None:
        if not self._progressive:
            header = header[:-3] + b"\x00\x3f\x00"  # Some cameras leave these unset.
        start = len(self._tidy) + len(header)
        self._tidy += header + data
        tables = header[6:-3:2]
        first, last, approximation = header[-3:]
        if approximation & 15 == 0:
            self._coefficients_due -= len(tables) * (last - first + 1)
        # Zero bits spell a table's first code. Symbol 0 means "the same level as the last block"
        # in a DC table, and "no more detail" in an AC table.
        same_level = all(self._first_symbols.get(table >> 4) == 0 for table in tables)
        no_detail = all(self._first_symbols.get(0x10 | table & 15) == 0 for table in tables)
        if not self._progressive:
            zeros_are_flat = same_level and no_detail
        elif first > 0:
            zeros_are_flat = False  # One code stands for a whole run of flat blocks.
        else:
            zeros_are_flat = same_level or approximation >> 4 > 0  # A refinement is plain bits.
        self.scans.append(Scan(start, data, zeros_are_flat))
        if self._restart_interval:
            intervals = math.ceil(self._units(header[5:-3:2]) / self._restart_interval)
            if len(_RESTART.findall(data)) < intervals - 1:
                self.lost_a_marker = True

    def _units(self, components: bytes) -> int:
        """How many minimum coded units a scan of these components has."""
        own = self._sampling[components[0]] if len(components) == 1 else (1, 1)
        units = 1
        for axis, length in enumerate(self._size_wh):
            most = max(factors[axis] for factors in self._sampling.values())
            units *= math.ceil(length * own[axis] / most / 8)
        return units
