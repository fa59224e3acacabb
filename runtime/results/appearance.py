"""What a row under review keeps of the image's looks, so that reviewing needs no model."""

import msgspec
import numpy as np

SKETCH_WIDTH = 128


class Appearance(msgspec.Struct, frozen=True):
    """Both fields are base64 in JSON."""

    sketch: bytes
    """`SKETCH_WIDTH` int8 values. Within one bundle, similar images have a high cosine."""
    heat: bytes | None = None
    """A classifier's attention: a square grid of uint8, row by row, over the whole frame."""

    @classmethod
    def of(cls, features: np.ndarray, heat: np.ndarray | None) -> "Appearance":
        levels = None if heat is None else heat_levels(heat).tobytes()
        return cls(_sketch(features).tobytes(), levels)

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


def _sketch(features: np.ndarray) -> np.ndarray:
    """Fold `features` onto themselves with alternating signs, which roughly keeps cosines."""
    padding = np.zeros(-len(features) % SKETCH_WIDTH, features.dtype)
    rows = np.concatenate([np.nan_to_num(features), padding]).reshape(-1, SKETCH_WIDTH)
    folded = rows[::2].sum(axis=0) - rows[1::2].sum(axis=0)
    return (folded * (127 / max(1e-12, np.abs(folded).max()))).round().astype(np.int8)
