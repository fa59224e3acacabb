"""Synthetic images that show whether one backend gives another's answers."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ood_edge.runtime.bundle.manifest import Graph, Precision, ProbeOutputs
from ood_edge.runtime.parallel import ordered_map

PROBE_COUNT = 32
SCORE = "score "
"""Starts the name of an output that counts only when it is the deciding score."""


def probe_image(index: int, side: int) -> np.ndarray:
    """Blotches at several scales, of varied contrast, brightness and colour: uint8 [side, side, 3].

    Bundles store the answers to these images, so they must never change. They are made of
    hashes and integer arithmetic, which no library version or processor can alter.
    """
    total = np.zeros((side, side, 3), np.int64)
    weight_sum = 0
    for octave, cells in enumerate((2, 5, 13, 37, 101)):
        seed = f"probe {index} {octave}".encode()
        noise = hashlib.shake_128(seed).digest(1 + (cells + 1) ** 2 * 3)
        weight = (1 + noise[0] % 8) ** 3
        layer = np.frombuffer(noise, np.uint8, offset=1).reshape(cells + 1, cells + 1, 3)
        cell, part = np.divmod(np.arange(side, dtype=np.int64) * cells, side)
        for _ in range(2):  # Interpolate along one axis, then along the other.
            share = part[:, None, None]
            layer = (layer[cell] * (side - share) + layer[cell + 1] * share) // side
            layer = layer.swapaxes(0, 1)
        total += weight * layer
        weight_sum += weight
    if index % 4 == 3:  # Grey, as at night or on a production line.
        total = total[..., [0, 0, 0]]
    image = (total // weight_sum - 128) * (1 + index % 3) + 88 + 20 * (index % 5)
    return np.ascontiguousarray(image.clip(0, 255), dtype=np.uint8)


def run_probes(
    probe: Callable[[np.ndarray], dict[str, Any]], size_wh: tuple[int, int]
) -> ProbeOutputs:
    """`probe` is a predictor's `probe` method."""
    width, height = size_wh

    def answer(index: int) -> dict[str, Any]:
        return probe(np.ascontiguousarray(probe_image(index, max(size_wh))[:height, :width]))

    rows: ProbeOutputs = {}
    for named in ordered_map(answer, range(PROBE_COUNT)):
        for name, values in named.items():
            # Seven digits hold a float32 well enough, in half the space.
            rows.setdefault(name, []).append([float(f"{v:.7g}") for v in np.ravel(values).tolist()])
    return rows


def rank_disagreement(first: np.ndarray, second: np.ndarray) -> float:
    """One minus Spearman's correlation: 0 for the same order, about 1 for unrelated orders."""
    ranks = [np.argsort(np.argsort(np.ravel(v), kind="stable")) for v in (first, second)]
    count = len(ranks[0])
    return 6 * float(np.sum((ranks[0] - ranks[1]) ** 2.0)) / max(1, count * (count**2 - 1))


def deviations(
    expected: ProbeOutputs, actual: ProbeOutputs, precision: Precision, names: Iterable[str]
) -> dict[str, float]:
    """How far apart two sets of answers are, keyed like `Graph.tolerances`.

    Rounding makes quantised graphs chaotic, so only their mean shift and rank order count.
    """
    found = {}
    for name in names:
        first, second = np.array(expected[name]), np.array(actual[name])
        if precision == "int8":
            found[f"{name} mean shift"] = float(np.abs((second - first).mean(axis=0)).mean())
            found[f"{name} rank order"] = rank_disagreement(first, second)
        else:
            found[name] = float(np.abs(second - first).max())
    return found


def probe_errors(
    graph: Graph, expected: ProbeOutputs, actual: ProbeOutputs, score: str
) -> dict[str, float]:
    """The deviations that count while `score` decides."""
    names = [name for name in expected if name == SCORE + score or not name.startswith(SCORE)]
    return deviations(expected, actual, graph.precision, names)


def probe_failures(
    graph: Graph, expected: ProbeOutputs, actual: ProbeOutputs, score: str, slack: float = 1.0
) -> list[str]:
    """Each way in which `actual` strays by more than `slack` times the graph's tolerance."""
    found = probe_errors(graph, expected, actual, score)
    return [
        f"{name} is off by {value:.3g} (tolerance {graph.tolerances[name] * slack:.3g})"
        for name, value in found.items()
        if not value <= graph.tolerances[name] * slack
    ]
