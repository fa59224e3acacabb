"""Scaled JPEG decoding that notices damage.

A JPEG has no checksum. A failing card returns a sector of 0x00 or 0xFF, and the file still decodes,
to a garbled picture. Two things show it: libjpeg's warnings, which Pillow hides and simplejpeg
reports, and the blank bytes themselves, wherever the file's tables give them no honest meaning.
"""

import io
import math
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.jpeg_layout import (
    END,
    ERASED,
    SCAN,
    ZEROED,
    Layout,
    Scan,
    segments,
    with_height,
)

# Some cameras leave a little padding in every file they write.
_HARMLESS_SPARE_BYTES = 1024
# libjpeg's count of spare bytes leaves out up to 8 that it has read ahead, and a picture's own
# data can end in a zero or two.
_UNCOUNTED_BYTES = 10
_LOST_DATA = re.compile(r"premature end|bad \w+ code|instead of RST|progression", re.IGNORECASE)
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes")
_SPARE_AT_END = "before marker 0xd9"
# Colour is smoothed with that of the next row of blocks, which is at most this high.
_SMOOTHED_ROWS = 32


class DecodedJpeg(NamedTuple):
    image: Image.Image
    damaged: bool
    is_plain: bool
    """It has not even a harmless quirk, so `decode_top` may be used on it."""


def decode_jpeg(data: bytes, header: Image.Image, factor: int) -> DecodedJpeg:
    """Decode at 1/`factor` scale (1, 2, 4 or 8).

    `header` is the same file, opened by Pillow but not loaded.
    """
    width, height = header.size
    scaled_wh = scaled_size(header.size, factor)
    pixels, warning = _decode_strictly(data, scaled_wh)
    damaged, has_quirks = False, bool(warning) or has_blank_run(data)
    if has_quirks:
        layout = Layout(data)
        data = layout.tidy()
        if warning and not warning.endswith(_SPARE_AT_END):
            # libjpeg stops at its first warning, so a harmless one would hide the rest.
            pixels, warning = _decode_strictly(data, scaled_wh)
        if _LOST_DATA.search(warning):
            raise ImageError(f"the JPEG is truncated or has lost data ({warning}); copy it again")
        damaged = _is_damaged(layout, warning)
        if not layout.has_end and (damaged or _lost_its_tail(layout, warning)):
            raise ImageError("the JPEG is truncated or has lost data at its end; copy it again")
    if pixels is not None and header.mode != "CMYK" and _keeps_its_scale(header.size, factor):
        return DecodedJpeg(Image.fromarray(pixels), damaged, not has_quirks)
    del pixels
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    image.draft(None, (width // factor, height // factor))
    image.load()
    return DecodedJpeg(image, damaged, False)


def decode_top(data: bytes, header: Image.Image, factor: int, rows: int) -> Image.Image:
    """The first `rows` of what `decode_jpeg` gives, for a file that it has found to be plain."""
    size_wh = header.width, min(header.height, max(rows, 8) * factor + _SMOOTHED_ROWS)
    if not _keeps_its_scale(size_wh, factor):
        return decode_jpeg(data, header, factor).image
    width, height = scaled_size(size_wh, factor)
    # libjpeg stops where the header says, and warns of the rest.
    top = with_height(data, size_wh[1])
    pixels = simplejpeg.decode_jpeg(top, min_width=width, min_height=height, strict=False)
    return Image.fromarray(pixels[:rows])


def scaled_size(size_wh: tuple[int, int], factor: int) -> tuple[int, int]:
    return math.ceil(size_wh[0] / factor), math.ceil(size_wh[1] / factor)


def _keeps_its_scale(size_wh: tuple[int, int], factor: int) -> bool:
    """Asked for a minimum size, simplejpeg shrinks an image of a few pixels further than wanted."""
    return min(size_wh) >= 8 * factor


def is_doubtful(data: bytes) -> bool:
    """For a JPEG within another file. It raises what `decode_jpeg` does."""
    return decode_jpeg(data, Image.open(io.BytesIO(data), formats=["JPEG"]), 8).damaged


def _decode_strictly(data: bytes, size_wh: tuple[int, int]) -> tuple[np.ndarray | None, str]:
    """The pixels, or else libjpeg's first complaint."""
    try:
        return simplejpeg.decode_jpeg(data, min_width=size_wh[0], min_height=size_wh[1]), ""
    except ValueError as error:
        return None, str(error)


def has_blank_run(data: bytes) -> bool:
    """Whether blank bytes lie in the picture's data, rather than in metadata or after the end."""
    if ZEROED not in data and ERASED not in data:
        return False
    start = next(end for marker, _, end in segments(data) if marker == SCAN)
    for run in (ZEROED, ERASED):
        found = data.find(run, start)
        if found >= 0 and data.rfind(END, start, found + 1) < 0:
            return True
    return False


def _is_damaged(layout: Layout, warning: str) -> bool:
    if layout.lost_a_marker or not layout.scans:
        return True
    # 0xFF may be repeated before a marker, but 0xFF 0x00 is no marker: it is data.
    if any(ERASED + b"\0" in scan.data for scan in layout.scans):
        return True
    if warning and not layout.has_every_scan:
        return True
    count = _SPARE_BYTES.search(warning)
    spare_bytes = int(count[1]) if count else 0
    if warning and not warning.endswith(_SPARE_AT_END):
        # libjpeg stopped early, as at a webcam's padded restart markers, so no run is vouched for.
        has_run = any(ZEROED in scan.data or ERASED in scan.data for scan in layout.scans)
        return has_run or spare_bytes > _HARMLESS_SPARE_BYTES or not layout.has_end
    last = layout.scans[-1].data.rstrip(b"\xff")
    used = max(0, len(last) - spare_bytes)
    if spare_bytes - last.count(0, used) > _HARMLESS_SPARE_BYTES:
        return True
    suspects = [scan for scan in layout.scans[:-1] if ZEROED in scan.data]
    surely_used = max(0, used - _UNCOUNTED_BYTES)
    if last.find(ZEROED, 0, surely_used + len(ZEROED) - 1) >= 0:
        suspects.append(layout.scans[-1])
        if spare_bytes and not any(last[surely_used - 1 : used]):
            return True  # It ends in the midst of zeros, so nothing shows where it should end.
    return not all(_is_honestly_flat(layout, scan) for scan in suspects)


def _is_honestly_flat(layout: Layout, scan: Scan) -> bool:
    """No block is shorter than a flat one, so zeros in the place of others end a scan early."""
    last_byte = scan.start + max(0, len(scan.data.rstrip(b"\0\xff")) - 1)
    return scan.zeros_are_flat and _runs_out(layout.tidy()[:last_byte])


def _lost_its_tail(layout: Layout, warning: str) -> bool:
    """For a file with no end marker. Its last sector may be zeroed, and be of any length."""
    if not layout.has_every_scan:
        return True
    last = layout.scans[-1]
    if not last.data.endswith(bytes(3)) or (last.zeros_are_flat and not warning):
        return False
    # The zeros are padding only if the picture can do without them.
    trimmed = layout.tidy().removesuffix(END).rstrip(b"\0")
    if trimmed.endswith(b"\xff"):  # As data, it is always followed by a zero.
        trimmed += b"\0"
    return _runs_out(trimmed)


def _runs_out(start_of_file: bytes) -> bool:
    _, warning = _decode_strictly(start_of_file + END, (1, 1))
    return _LOST_DATA.search(warning) is not None
