"""How well flaw maps match masks, pixel by pixel. Only counts are kept, so memory stays flat.

AUPRO is from Bergmann et al., "The MVTec Anomaly Detection Dataset" (IJCV, 2021).
"""

from functools import partial

import numpy as np

PRO_LIMIT = 0.3
"""The false positive rate at which AUPRO's curve ends."""

_LEVELS = 2**15
_MIDDLING = 8.0
"""Half of the levels are for values between this and its negative."""


class PixelCounts:
    """Pixels by the level that the map has on them. The first level is for where it has none."""

    def __init__(self) -> None:
        # In `_overlap`, the pixels of each connected flaw add up to 1.
        self._sound, self._flawed, self._overlap = np.zeros((3, _LEVELS + 1))

    def add(
        self, values: np.ndarray, seen: tuple[slice, slice], mask: np.ndarray, weight: float = 1
    ) -> None:
        """`values` cover the `seen` part of `mask`, and each stands for `weight` pixels.

        Outside that part, flaws are never found, and sound pixels earn no credit.
        """
        levels = np.zeros(mask.shape, np.uint16)
        squeezed = values / (np.abs(values) + _MIDDLING)
        levels[seen] = 1 + (squeezed + 1) * ((_LEVELS - 1) / 2)
        count = partial(np.bincount, minlength=_LEVELS + 1)
        self._sound += weight * count(levels[seen][~mask[seen]])
        self._flawed += weight * count(levels[mask])
        self._overlap += count(levels[mask], 1 / connected_sizes(mask))

    def auroc(self) -> float | None:
        """The chance that a pixel of a flaw scores above a sound one."""
        return self._area(self._flawed, 1)

    def aupro(self) -> float | None:
        """The share of each flaw that is covered, averaged over flaws and false positive rates."""
        return self._area(self._overlap, PRO_LIMIT)

    def _area(self, found: np.ndarray, limit: float) -> float | None:
        if not found.any() or not self._sound.any():
            return None
        x, y = (
            np.append(0, counts[::-1].cumsum() / counts.sum()) for counts in (self._sound, found)
        )
        widths = np.diff(x.clip(max=limit))
        taken = widths / np.diff(x).clip(min=1e-300)
        return float(min(1, np.sum(widths * (y[:-1] + np.diff(y) * taken / 2)) / limit))


def connected_sizes(mask: np.ndarray) -> np.ndarray:
    """For each marked pixel, row by row, the size of its flaw. Pixels join across corners too."""
    # SciPy would do this, but is too large to put on every device for it.
    stride = mask.shape[1] + 2
    changes = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))).ravel()))
    starts, ends = changes[::2], changes[1::2]

    # Each run of pixels touches a range of the runs in the next row.
    first = np.searchsorted(ends, starts + stride, "left")
    touching = np.searchsorted(starts, ends + stride, "right") - first
    upper = np.repeat(np.arange(len(starts)), touching)
    lower = np.arange(len(upper)) + np.repeat(first - touching.cumsum() + touching, touching)

    roots = np.arange(len(starts))
    while not np.array_equal(roots[upper], roots[lower]):
        smaller, larger = np.sort([roots[upper], roots[lower]], axis=0)
        np.minimum.at(roots, larger, smaller)
        while not np.array_equal(roots, roots[roots]):
            roots = roots[roots]
    return np.repeat(np.bincount(roots, ends - starts)[roots], ends - starts)
