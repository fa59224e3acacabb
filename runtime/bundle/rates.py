"""How far the true rate behind a count of groups may be from it."""

import numpy as np


def beta_quantile(a: float, b: float, probability: float) -> float:
    """To within 0.0001. The a-th smallest of a + b - 1 uniform draws is Beta(a, b)."""
    if a <= 0 or b <= 0:
        return float(a > 0)
    rates = np.linspace(0, 1, 20_001)[1:-1]
    log_density = (a - 1) * np.log(rates) + (b - 1) * np.log1p(-rates)
    mass = np.cumsum(np.exp(log_density - log_density.max()))
    return float(rates[mass.searchsorted(probability * mass[-1])])


def lower_bound(hits: float, groups: int, confidence: float) -> float:
    """Clopper and Pearson's. A group of several frames adds the share of them that are hits."""
    return beta_quantile(hits, groups - hits + 1, 1 - confidence)


def upper_bound(hits: float, groups: int, confidence: float) -> float:
    return 1 - lower_bound(groups - hits, groups, confidence)
