"""Keeping all the decodes of a process within what a 4 GB device can spare."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, Image, TiffImagePlugin

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding.pixels import is_deep_colour

BUDGET_BYTES = 1000 * 10**6
"""Shared by the decodes that run at once. One that needs more runs alone."""
MAX_BYTES = 1500 * 10**6
SMALL_BYTES = 20 * 10**6
"""A decode or a picture that takes less is not counted."""

_shares = threading.Semaphore(BUDGET_BYTES // SMALL_BYTES)
_queue = threading.Lock()

# glibc keeps a freed block of up to 32 MiB for the thread that used it. With Pillow's blocks of
# 16 MiB, each worker would go on holding the largest image that it has seen.
Image.core.set_block_size(64 * 2**20)


def bytes_to_decode(image: Image.Image, file_bytes: int, factor: int) -> int:
    """The most that decoding an opened image holds at once, for views at 1/`factor` scale."""
    file_copies = 2 * file_bytes
    area = image.width * image.height
    scaled = 2 * 4 * area // factor**2  # Pillow gives a pixel four bytes; a crop is a copy.
    if image.format in ("JPEG", "MPO"):
        # A progressive file is held whole, as 16-bit coefficients, however small the output.
        coefficients = 2 * len(image.getbands()) * area if image.info.get("progressive") else 0
        return coefficients + scaled + file_copies
    copies = 2 if is_deep_colour(image) else 1
    if image.format == "WEBP":
        copies = 4  # libwebp's two canvases, and Pillow's copies of them as bytes and as an image.
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # libtiff unpacks a strip at a time, and Pillow copies the image to turn it.
        rows = min(image.tag_v2.get(TiffImagePlugin.ROWSPERSTRIP, image.height), image.height)
        turned = image.tag_v2.get(ExifTags.Base.Orientation, 1) != 1
        scaled = max(scaled, 4 * copies * image.width * rows, 4 * area if turned else 0)
    return 4 * copies * area + scaled + file_copies


def is_small(image: Image.Image) -> bool:
    """Whether its pixels may be held outside any reservation."""
    return 4 * image.width * image.height < SMALL_BYTES


@contextmanager
def reserve(size_bytes: int) -> Iterator[None]:
    """Wait until there is room. A small image never waits, and large ones take turns."""
    if size_bytes > MAX_BYTES:
        raise ImageError(
            f"the image is too large: decoding it would take {size_bytes // 10**6} MB, over the "
            f"limit of {MAX_BYTES // 10**6} MB; scale it down, or save it as a baseline JPEG"
        )
    shares = min(size_bytes, BUDGET_BYTES) // SMALL_BYTES
    if shares == 0:
        yield
        return
    with _queue:  # Two that each held half of what they need would wait for ever.
        for _ in range(shares):
            _shares.acquire()
    try:
        yield
    finally:
        _shares.release(shares)
