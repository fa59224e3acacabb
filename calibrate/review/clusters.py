"""Gathering frames into clusters that one key can label: whole bursts that look alike."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

MAX_CLUSTER = 36
"""Frames. A person must be able to see all that a key labels."""
MIN_COSINE = 0.7
"""Between a cluster's strangest burst and each other one. `docs/reviewing.md` has its origin."""

_NEIGHBOURHOOD = 1024
_POWER_STEPS = 4


def gather(
    vectors: np.ndarray, bursts: Sequence[Hashable | None], min_cosine: float = MIN_COSINE
) -> list[list[int]]:
    """Put each frame in one cluster, in O(n log n) time.

    Args:
        vectors: [frames, width], strangest first. Zeros resemble nothing.
        bursts: each frame's burst, or None for a frame on its own.

    Returns:
        Frame numbers, with the clusters in order of their strangest frame. A burst is cut only if
        it is over `MAX_CLUSTER` frames, and then its clusters follow one another.
    """
    members: dict[Hashable, list[int]] = {}
    for number, burst in enumerate(bursts):
        members.setdefault(number if burst is None else (burst,), []).append(number)
    short = [burst for burst in members.values() if len(burst) <= MAX_CLUSTER]
    runs = [[cluster] for cluster in _join(vectors, short, min_cosine)]
    for frames in members.values():
        if len(frames) > MAX_CLUSTER:
            runs.append(sorted(_join(vectors, [[number] for number in frames], -np.inf)))
    return [cluster for run in sorted(runs) for cluster in run]


def _join(vectors: np.ndarray, bursts: list[list[int]], min_cosine: float) -> Iterator[list[int]]:
    """The strangest free burst starts a cluster, and takes the nearest free ones that fit."""
    if not bursts:
        return
    sizes = np.array([len(burst) for burst in bursts])
    centres = vectors[[burst[0] for burst in bursts]]
    for index in np.flatnonzero(sizes > 1):
        centres[index] = vectors[bursts[index]].sum(axis=0)
    centres /= np.sqrt(np.einsum("ij,ij->i", centres, centres))[:, None].clip(1e-12)
    for near in _neighbourhoods(centres, np.arange(len(bursts))):
        own = centres[near]
        cosines, free = own @ own.T, np.ones(len(near), bool)
        for seed in range(len(near)):
            if not free[seed]:
                continue
            free[seed], cluster = False, list(bursts[near[seed]])
            alike = np.flatnonzero(free & (cosines[seed] >= min_cosine))
            for other in alike[np.argsort(-cosines[seed, alike], kind="stable")[:MAX_CLUSTER]]:
                if len(cluster) + sizes[near[other]] <= MAX_CLUSTER:
                    free[other] = False
                    cluster += bursts[near[other]]
            yield cluster


def _neighbourhoods(centres: np.ndarray, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Halve along the direction of most spread, until comparing all pairs is cheap."""
    if len(numbers) <= _NEIGHBOURHOOD:
        yield np.sort(numbers)
        return
    for half in np.array_split(numbers[np.argsort(_spread(centres[numbers]), kind="stable")], 2):
        yield from _neighbourhoods(centres, half)


def _spread(points: np.ndarray) -> np.ndarray:
    """Each point's place along roughly the first principal axis. `points` is overwritten."""
    points -= points.mean(axis=0)
    places = points @ points[0]
    for _ in range(_POWER_STEPS):
        places = points @ (places @ points)
        places /= max(1e-12, float(np.abs(places).max()))
    return places
