"""What a row under review keeps of the image's looks, so that reviewing needs no model."""

import io

import msgspec
import numpy as np
from PIL import Image

from ood_edge.runtime.media.decoding.opening import as_image_errors
from ood_edge.runtime.media.regions import WHOLE, Region

SKETCH_WIDTH = 128
FLAW_SCALE = (1.0, 16.0)
"""The values of a flaw map at which its tint begins, and at which it is hottest."""
MAX_FLAW_MAP_BYTES = 1500

_FLAW_STEPS = 15


class Appearance(msgspec.Struct, frozen=True):
    """Bytes are base64 in JSON."""

    sketch: bytes
    """`SKETCH_WIDTH` int8 values. Within one bundle, similar images have a high cosine."""
    heat: bytes | None = None
    """A classifier's attention: a square grid of uint8, row by row, over `region`."""
    flaw_map: bytes | None = None
    """From `pack_flaw_map`, over `region`."""
    region: Region | None = None
    """The part of the frame that the model saw. None is all of it."""

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        heat: np.ndarray | None,
        flaw_map: np.ndarray | None = None,
        region: Region = WHOLE,
    ) -> "Appearance":
        return cls(
            _sketch(features).tobytes(),
            None if heat is None else heat_levels(heat).tobytes(),
            None if flaw_map is None else pack_flaw_map(flaw_map),
            None if region == WHOLE else region,
        )

    def vector(self) -> np.ndarray:
        """The sketch at unit length."""
        values = np.frombuffer(self.sketch, np.int8).astype(np.float32)
        return values / max(1.0, float(np.linalg.norm(values)))


def heat_levels(attention: np.ndarray) -> np.ndarray:
    """Attention on any positive scale, as uint8."""
    # ViTs park much of their attention on a patch or two, which would wash out all the others.
    ranked = np.sort(attention, axis=None)  # `np.quantile` takes ten times as long.
    top = np.interp(0.99 * (ranked.size - 1), np.arange(ranked.size), ranked)
    grid = np.nan_to_num(attention) / max(1e-12, float(top))
    return (grid.clip(0, 1) * 255).astype(np.uint8)


def flaw_levels(flaw_map: np.ndarray) -> np.ndarray:
    """A flaw map as uint8, on one logarithmic scale for every frame."""
    low, high = FLAW_SCALE
    shares = np.log(np.nan_to_num(flaw_map).clip(low, high) / low) / np.log(high / low)
    return (shares * 255).round().astype(np.uint8)


def pack_flaw_map(flaw_map: np.ndarray) -> bytes:
    """A small grey PNG of its levels. Most maps are nearly all clear; a busy one gets coarser."""
    step = 255 // _FLAW_STEPS
    levels = ((flaw_levels(flaw_map) / step).round() * step).astype(np.uint8)
    while True:
        buffer = io.BytesIO()
        Image.fromarray(levels).save(buffer, "PNG")
        if buffer.tell() <= MAX_FLAW_MAP_BYTES:
            return buffer.getvalue()
        for axis, cells in enumerate(levels.shape):  # The largest of each few, to keep the peaks.
            starts = np.linspace(0, cells, max(1, cells * 2 // 3), endpoint=False).astype(int)
            levels = np.maximum.reduceat(levels, starts, axis)


def unpack_flaw_levels(packed: bytes) -> np.ndarray:
    """Raises `ImageError` if it is damaged."""
    with as_image_errors():
        return np.asarray(Image.open(io.BytesIO(packed), formats=["PNG"]).convert("L"))


def _sketch(features: np.ndarray) -> np.ndarray:
    """Fold `features` onto themselves with alternating signs, which roughly keeps cosines."""
    padding = np.zeros(-len(features) % SKETCH_WIDTH, features.dtype)
    rows = np.concatenate([np.nan_to_num(features), padding]).reshape(-1, SKETCH_WIDTH)
    folded = rows[::2].sum(axis=0) - rows[1::2].sum(axis=0)
    return (folded * (127 / max(1e-12, np.abs(folded).max()))).round().astype(np.int8)
