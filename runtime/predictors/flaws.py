"""From a flaw map to boxes around its strangest regions."""

import numpy as np

from ood_edge.runtime.results.row import Flaw

MOST_FLAWS = 5

_EDGE = 0.72
"""A region ends where the map has fallen to this share of its peak's height above the median."""
_LEAST_SCORE = 2.0
"""Of every flaw but the first."""


def find_flaws(flaw_map: np.ndarray, size_wh: tuple[int, int]) -> tuple[Flaw, ...]:
    """The strongest first, and always at least one. The map covers a picture of `size_wh`."""
    rows, columns = flaw_map.shape
    cell_px = np.tile(np.divide(size_wh, (columns, rows)), 2)
    ordinary = float(np.median(flaw_map))
    free = np.ones(flaw_map.shape, bool)
    flaws: list[Flaw] = []
    while free.any() and len(flaws) < MOST_FLAWS:
        row, column = divmod(int(np.where(free, flaw_map, -np.inf).argmax()), columns)
        peak = float(flaw_map[row, column])
        if flaws and peak < _LEAST_SCORE:
            break
        region = _connected(
            flaw_map >= min(peak, ordinary + _EDGE * (peak - ordinary)), row, column
        )
        if free[region].all():  # Otherwise it is the slope of a stronger flaw.
            left, top, right, bottom = (_bounds(region) * cell_px).round(2).tolist()
            flaws.append(Flaw((left, top, right, bottom), round(peak, 3)))
        free &= ~region
    return tuple(flaws)


def _connected(allowed: np.ndarray, row: int, column: int) -> np.ndarray:
    """The `allowed` cells that can be reached from one of them, also across corners."""
    region = np.zeros_like(allowed)
    region[row, column] = True
    while True:
        grown = region.copy()
        grown[1:] |= region[:-1]
        grown[:-1] |= region[1:]
        taller = grown.copy()
        grown[:, 1:] |= taller[:, :-1]
        grown[:, :-1] |= taller[:, 1:]
        grown &= allowed
        if np.array_equal(grown, region):
            return region
        region = grown


def _bounds(region: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(region)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
