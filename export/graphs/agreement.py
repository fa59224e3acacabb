"""Whether a graph gives PyTorch's answers, and how far another backend may stray from it."""

import numpy as np

from ood_edge.export.graphs.exportable import Computed
from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.manifest import Precision, ProbeOutputs
from ood_edge.runtime.bundle.probes import deviations

# Tolerances are this many times the deviations measured at export.
_MARGINS: dict[Precision, float] = {"fp32": 20, "fp16": 6, "int8": 3}
# And at least this share of an output's range over the probes.
_FLOORS: dict[Precision, float] = {"fp32": 5e-4, "fp16": 5e-3, "int8": 5e-3}


def relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    """The root mean square, as a share of how much PyTorch's own outputs vary."""
    scale = max(float(expected.std()), 0.01 * float(np.abs(expected).mean()), 1e-9)
    return float(np.sqrt(np.mean((actual - expected) ** 2))) / scale


def disagreements(checks: dict[str, float], limits: dict[str, float]) -> list[str]:
    return [
        f"{name.replace('_', ' ')} is {checks[name]:.3g} (limit {limit:g})"
        for name, limit in limits.items()
        if not checks[name] <= limit
    ]


def nudged(session: Session, seed: int) -> Session:
    """Flips the lowest bit of a few pixels, which re-rolls every rounding in a quantised graph."""
    return Computed(
        lambda pixels: session.run(
            pixels ^ (np.random.default_rng(seed).random(pixels.shape) < 0.01)
        )
    )


def measure_tolerances(
    answers: ProbeOutputs, equals: list[ProbeOutputs], precision: Precision
) -> dict[str, float]:
    """`equals` are other, equally correct, computations of `answers`."""
    tolerances = {}
    for name, rows in answers.items():
        values = np.array(rows)
        extent = max(np.ptp(values), 0.1 * np.abs(values).max())
        found = [deviations(answers, other, precision, [name]) for other in equals]
        for key in found[0]:
            measured = max(deviation[key] for deviation in found)
            if key.endswith("mean shift"):
                # A mean shift can cancel by luck, so allow for its standard error too.
                noise = np.std(np.array(equals[0][name]) - values) / len(values) ** 0.5
                measured = max(measured, noise)
            floor = _FLOORS[precision] * (1.0 if key.endswith("rank order") else extent)
            tolerances[key] = float(max(_MARGINS[precision] * measured, floor, 1e-7))
    return tolerances
