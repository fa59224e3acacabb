"""The drift alarm on simulated streams, each with a calibration of its own.

python -m benchmarks.drift
"""

import numpy as np

from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.runtime.run.drift import Cusum, rate_bound

REVIEW_RATE, WITHIN_EVENTS = 0.05, 50


def first_alarm(cusum: Cusum, flags: np.ndarray) -> float:
    evidence = 0.0
    for number, flagged in enumerate(flags.tolist(), 2):  # An event counts as the next one begins.
        evidence, is_alarmed = cusum.step(evidence, False, flagged)
        if is_alarmed:
            return number
    return np.inf


def simulate(groups: int, streams: int = 200, events: int = 10_000) -> tuple[float, float, float]:
    """The shares that alarm falsely and that alarm in time, and the median events to an alarm."""
    random, cusum = np.random.default_rng(groups), Cusum.at(rate_bound(REVIEW_RATE, groups))
    steady, drifted = [], []
    for _ in range(streams):
        threshold = find_threshold(random.normal(size=groups), np.arange(groups), REVIEW_RATE)
        steady.append(first_alarm(cusum, random.normal(size=events) > threshold))
        drifted.append(first_alarm(cusum, random.random(1000) < 0.5))
    caught = np.mean(np.array(drifted) <= WITHIN_EVENTS)
    return float(np.isfinite(steady).mean()), float(caught), float(np.median(drifted))


def main() -> None:
    print("| Calibration groups | Null rate | False alarm | Alarm within 50 | Median events |")
    print("|---|---|---|---|---|")
    for groups in (19, 39, 59, 82, 300, 3000):
        false, caught, median = simulate(groups)
        null = rate_bound(REVIEW_RATE, groups)
        print(f"| {groups} | {null:.1%} | {false:.1%} | {caught:.1%} | {median:.0f} |")


if __name__ == "__main__":
    main()
