"""A CUSUM alarm on the share of events that are called unfamiliar (Page, 1954)."""

import math
from dataclasses import dataclass

import numpy as np

from ood_edge.runtime.bundle.calibration import Calibration

ALARM_AT = 10.0
"""At the null rate itself, false alarms are on average more than e^10 events apart."""
_SURE = 0.95


def rate_bound(review_rate: float, groups: int) -> float:
    """A rate that 95% of calibrations on this many groups stay under.

    A threshold at the r-th largest of n scores has a false-alarm rate that is Beta(r, n + 1 - r).
    """
    rank = max(1, math.floor(review_rate * (groups + 1) + 1e-9))
    rates = np.linspace(0, 1, 20_001)[1:-1]
    log_density = (rank - 1) * np.log(rates) + (groups - rank) * np.log1p(-rates)
    mass = np.cumsum(np.exp(log_density - log_density.max()))
    return float(rates[mass.searchsorted(_SURE * mass[-1])])


@dataclass(frozen=True)
class Cusum:
    """Weighs the `null` rate against four times that, or at most halfway to 1."""

    null: float
    flagged_step: float
    clear_step: float

    @classmethod
    def at(cls, null: float) -> "Cusum":
        drifted = min(4 * null, (1 + null) / 2)
        return cls(null, math.log(drifted / null), math.log((1 - drifted) / (1 - null)))

    @classmethod
    def of(cls, calibration: Calibration) -> "Cusum":
        policy = calibration.policy
        if policy.confidence is not None and policy.confidence >= _SURE:
            return cls.at(policy.review_rate)
        return cls.at(rate_bound(policy.review_rate, len(set(calibration.images.groups))))

    def step(self, evidence: float, is_alarmed: bool, flagged: bool) -> tuple[float, bool]:
        """An alarm lasts until the evidence is back at zero, which the cap keeps within reach."""
        evidence += self.flagged_step if flagged else self.clear_step
        if evidence <= 0:
            return 0.0, False
        return (ALARM_AT, True) if evidence >= ALARM_AT else (evidence, is_alarmed)
