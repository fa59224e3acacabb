"""A CUSUM alarm on the share of events that are called unfamiliar (Page, 1954)."""

import math
from dataclasses import dataclass

from ood_edge.runtime.bundle.calibration import Calibration, Record
from ood_edge.runtime.bundle.rates import beta_quantile

ALARM_AT = 10.0
"""At the null rate itself, false alarms are on average more than e^10 events apart."""
_SURE = 0.95


def rate_bound(review_rate: float, groups: int) -> float:
    """A rate that 95% of calibrations on this many groups stay under.

    A threshold at the r-th largest of n scores has a false-alarm rate that is Beta(r, n + 1 - r).
    """
    rank = min(groups, max(1, math.floor(review_rate * (groups + 1) + 1e-6)))
    return beta_quantile(rank, groups + 1 - rank, _SURE)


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
        """Its null rate is the highest that the threshold of any record may bring."""
        confidence, groups = calibration.policy.confidence, len(set(calibration.units))

        def null(record: Record) -> float:
            rate = calibration.rate_in_force(record)
            is_bound = record.threshold_for == "review_rate" and (confidence or 0) >= _SURE
            return rate if is_bound or not groups else rate_bound(rate, groups)

        return cls.at(max(map(null, calibration.records)))

    def step(self, evidence: float, is_alarmed: bool, flagged: bool) -> tuple[float, bool]:
        """An alarm lasts until the evidence is back at zero, which the cap keeps within reach."""
        evidence += self.flagged_step if flagged else self.clear_step
        if evidence <= 0:
            return 0.0, False
        return (ALARM_AT, True) if evidence >= ALARM_AT else (evidence, is_alarmed)
