"""Finding the frames of one burst by their content alone.

A burst's frames share the fine texture of their background. Yet so do separate parts in one
fixture, and separate visits to one camera. So two images are near copies only if they are alike,
and also much more alike than either is to the crowd of images around it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

LONGEST_BURST = 48
"""More look-alikes than this are a crowd: the usual view of a fixed camera."""

_FINE_PX = 56
_COARSE_PX = 16
_FAINT_LEVELS = 2
"""Detail counts in full once it passes about this many grey levels, so edges do not drown it."""

# Distances are 1 - cosine: 0 for a copy, and about 1 for unrelated pictures.
_SAVED_AGAIN = 0.01
_ALIKE = 0.3
_ALIKE_WITH_NO_CROWD = 0.15
_SHARE_OF_CROWD = 0.45
_COARSELY_ALIKE = 0.05
_COARSELY_UNRELATED = 0.4

_BATCH = 1024
_ROUNDS = 4
_MOST_LINKS = 24

Sketch = tuple[np.ndarray, np.ndarray]
"""An image's fine and coarse detail, whatever its exposure."""


def sketch_of(pixels: np.ndarray) -> Sketch:
    grey = Image.fromarray(pixels).convert("F")
    return _detail(grey, _FINE_PX), _detail(grey, _COARSE_PX)


def find_near_copies(sketches: Sequence[Sketch]) -> Iterator[tuple[int, int]]:
    """Pairs of indices into `sketches`. Chains of them join up each burst."""
    if len(sketches) < 2:
        return
    fine = _Neighbours([fine for fine, _ in sketches])
    least = _SAVED_AGAIN if len(sketches) > LONGEST_BURST else _ALIKE_WITH_NO_CROWD
    yield from fine.pairs_within(np.clip(_SHARE_OF_CROWD * fine.crowd, least, _ALIKE))
    # Noise and camera shake spoil fine detail. Where the crowd is unrelated, outlines will do.
    coarse = _Neighbours([coarse for _, coarse in sketches])
    yield from coarse.pairs_within(np.where(coarse.crowd > _COARSELY_UNRELATED, _COARSELY_ALIKE, 0))


def _detail(grey: Image.Image, side_px: int) -> np.ndarray:
    """How far each cell of a grid is above or below the cells around it, as flat int8."""
    cells = np.asarray(grey.resize((side_px, side_px), Image.Resampling.BOX))
    padded = np.pad(cells, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    around = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9
    return (127 * np.tanh((cells - around) / _FAINT_LEVELS)).astype(np.int8).ravel()


class _Neighbours:
    """Each image's nearest others: exact up to `_BATCH` images, and a random forest beyond."""

    def __init__(self, details: list[np.ndarray]) -> None:
        self._details = details
        self._random = np.random.default_rng(0)
        self._found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.crowd = np.full(len(details), np.inf)
        """The distance from each image to the first that cannot be of its burst."""
        for _ in range(_ROUNDS if len(details) > _BATCH else 1):
            for batch in self._similar_batches(np.arange(len(details))):
                self._compare(batch)

    def pairs_within(self, limits: np.ndarray) -> Iterator[tuple[int, int]]:
        """The pairs that are nearer than the limits of both their images."""
        for first, second, distances in self._found:
            near = distances < np.minimum(limits[first], limits[second])
            yield from zip(first[near].tolist(), second[near].tolist(), strict=True)

    def _similar_batches(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Halve the images again and again, by which of two random ones they are more like."""
        if len(indices) <= _BATCH:
            yield indices
            return
        one, other = self._vectors(self._random.choice(indices, 2, replace=False))
        direction = one - other
        sides = [self._details[index] @ direction for index in indices]
        for half in np.array_split(indices[np.argsort(sides, kind="stable")], 2):
            yield from self._similar_batches(half)

    def _compare(self, batch: np.ndarray) -> None:
        vectors = self._vectors(batch)
        distances = np.maximum(0, 1 - vectors @ vectors.T)
        np.fill_diagonal(distances, np.inf)
        nearest = np.argsort(distances, axis=1)[:, : min(LONGEST_BURST, len(batch) - 1)]
        distances = np.take_along_axis(distances, nearest, axis=1)
        self.crowd[batch] = np.minimum(self.crowd[batch], distances[:, -1])
        rows, ranks = np.nonzero(distances[:, :_MOST_LINKS] < _ALIKE)
        self._found.append((batch[rows], batch[nearest[rows, ranks]], distances[rows, ranks]))

    def _vectors(self, indices: np.ndarray) -> np.ndarray:
        """At unit length. A blank image's is zero, so it is like no other."""
        vectors = np.array([self._details[index] for index in indices], np.float32)
        return vectors / np.maximum(1, np.linalg.norm(vectors, axis=1, keepdims=True))
