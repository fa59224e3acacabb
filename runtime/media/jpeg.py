"""Scaled JPEG decoding that notices damage.

Pillow hides libjpeg's warnings, so a file with a lost block of data, which is what a failing SD
card produces, decodes "successfully" to a half-grey picture. simplejpeg reports them.
"""

import re

import simplejpeg
from PIL import Image

from ood_edge.runtime.errors import ImageError

# Some cameras leave a little padding between segments in every file they write.
_HARMLESS_SPARE_BYTES = 1024
_LOST_DATA = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes")


def decode_jpeg(data: bytes, header: Image.Image, factor: int) -> tuple[Image.Image, bool]:
    """Decode at 1/`factor` scale (1, 2, 4 or 8); also say whether the picture is in doubt.

    `header` is the same file, opened by Pillow but not loaded.
    """
    width, height = header.size
    doubtful = False
    try:
        pixels = simplejpeg.decode_jpeg(
            data, min_height=-(-height // factor), min_width=-(-width // factor), strict=True
        )
        # Asked for a minimum size, it shrinks an image of a few pixels further than wanted.
        if header.mode != "CMYK" and min(width, height) >= 8 * factor:
            return Image.fromarray(pixels), doubtful
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise ImageError(
                f"the JPEG is truncated or has lost data ({error}); copy it again"
            ) from error
        spare = _SPARE_BYTES.search(str(error))
        doubtful = spare is not None and int(spare[1]) > _HARMLESS_SPARE_BYTES
    header.draft(None, (width // factor, height // factor))
    header.load()
    return header, doubtful
