"""The statistics of `--catch`, on standard normal scores whose true rates are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, norm

from ood_edge.calibrate.catching import least_caught, measure_cost
from ood_edge.calibrate.thresholds import catch_groups_needed, catch_threshold, with_threshold
from ood_edge.runtime.bundle.calibration import (
    Calibration,
    CalibrationImages,
    Policy,
    PValues,
    Record,
)
from ood_edge.runtime.bundle.rates import lower_bound, upper_bound
from ood_edge.runtime.run.drift import Cusum

SHIFT = 2.0
"""Bad parts score this much higher than good ones, so the 5% rate alone stops 64% of them."""


def calibrated(known, unknown, groups, catch, confidence=None):
    def listing(groups):
        return CalibrationImages("", [], [], list(groups), [])

    record = Record("g", "cpu", "", "", {"s": known}, {}, unknown_scores={"s": unknown})
    policy = Policy("s", 0.05, confidence, 0, catch=catch)
    records = [record]
    calibration = Calibration(
        "", "", policy, listing(range(len(known))), records, unknown=listing(groups)
    )
    records[0] = with_threshold(record, calibration, "s")
    return calibration


def trials(parts, catch, confidence=None, frames=lambda _: 1, grouped=True, rounds=600):
    """Calibrations on 200 good parts. The frames of one bad part are correlated."""
    random = np.random.default_rng(parts)
    for _ in range(rounds):
        own = random.normal(size=parts)
        groups = np.repeat(np.arange(parts), frames(own))
        bad = SHIFT + 0.9**0.5 * own[groups] + 0.1**0.5 * random.normal(size=len(groups))
        named = groups if grouped else range(len(groups))
        yield calibrated(random.normal(size=200), bad, named, catch, confidence)


def stopped(calibrations):
    return np.array([norm.sf(one.records[0].threshold - SHIFT) for one in calibrations])


def glaring_flaws_get_many_frames(own):
    return np.where(own > 0, 10, 1)


@pytest.mark.parametrize(
    ("parts", "catch", "frames"),
    [
        (9, 0.9, lambda _: 1),
        (19, 0.95, lambda _: 1),
        (59, 0.9, lambda _: 4),
        (59, 0.9, glaring_flaws_get_many_frames),
    ],
)
def test_the_promise_holds_on_average_without_waste(parts, catch, frames):
    assert catch - 0.005 < stopped(trials(parts, catch, frames=frames)).mean() < catch + 0.025


def test_counting_frames_would_break_it():
    frames = glaring_flaws_get_many_frames
    assert stopped(trials(59, 0.9, frames=frames, grouped=False, rounds=50)).mean() < 0.8


@pytest.mark.parametrize("parts", [29, 100])
def test_the_confident_promise_holds(parts):
    assert np.mean(stopped(trials(parts, 0.9, 0.95, lambda _: 3)) < 0.9) < 0.06


@pytest.mark.parametrize(("parts", "frames"), [(5, 1), (40, 3)])
def test_the_stated_bound_and_interval_cover_the_truth(parts, frames):
    too_hopeful, outside = [], []
    for one in trials(parts, 0.95, frames=lambda _: frames, rounds=300):
        record = one.records[0]
        least = least_caught(record.unknown_scores["s"], one.unknown.groups, record.threshold)
        too_hopeful.append(least > norm.sf(record.threshold - SHIFT))
        low, high = measure_cost(record.scores["s"], one.images.groups, record.threshold).interval
        outside.append(not low <= norm.sf(record.threshold) <= high)
    assert np.mean(too_hopeful) < 0.07
    assert np.mean(outside) < 0.07


def test_group_counts_match_known_values():
    assert [catch_groups_needed(share, None) for share in (0.8, 0.9, 0.95, 1)] == [4, 9, 19, None]
    assert [catch_groups_needed(share, 0.95) for share in (0.9, 0.95, 0.99)] == [29, 59, 299]


@given(st.integers(1, 3000), st.floats(0, 1))
def test_bounds_are_clopper_and_pearsons(groups, share):
    hits = round(share * groups)
    low = beta.ppf(0.05, hits, groups - hits + 1) if hits else 0
    high = beta.ppf(0.95, hits + 1, groups - hits) if hits < groups else 1
    found = lower_bound(hits, groups, 0.95), upper_bound(hits, groups, 0.95)
    assert found == pytest.approx((low, high), abs=1e-4)


@given(
    st.lists(st.integers(0, 30), min_size=19, max_size=60),
    st.lists(st.integers(-2, 40), min_size=1, max_size=40),
    st.sampled_from([1e-12, 0.5, 0.8, 0.9, 0.95, 1]),
)
def test_any_threshold_stops_the_share_and_agrees_with_the_p_values(known, unknown, catch):
    groups = range(len(unknown))
    calibration = calibrated(known, unknown, groups, catch)
    record = calibration.records[0]
    caught = np.mean(np.array(unknown) > record.threshold)
    assert caught >= catch
    if len(unknown) < (catch_groups_needed(catch, None) or np.inf):
        assert caught == 1
    assert record.threshold <= calibrated(known, unknown, groups, None).records[0].threshold
    assert record.threshold <= catch_threshold(known, unknown, groups, catch)
    if record.threshold >= min(known):
        tried = np.arange(-3, 41, 0.5)
        p_values = PValues(known, calibration.images.groups)(tried)
        assert np.array_equal(
            tried > record.threshold, p_values <= calibration.rate_in_force(record)
        )
    assert 0 < Cusum.of(calibration).null < 1


@pytest.mark.parametrize("confidence", [None, 0.95])
def test_the_drift_alarm_expects_what_the_catch_costs(confidence):
    random = np.random.default_rng(0)

    def rings(calibration, shift):
        cusum, evidence = Cusum.of(calibration), 0.0
        for score in random.normal(shift, size=1000):
            evidence, is_on = cusum.step(evidence, False, score > calibration.records[0].threshold)
            if is_on:
                return True
        return False

    calibrations = list(trials(59, 0.95, confidence, rounds=20))
    assert np.median([one.rate_in_force(one.records[0]) for one in calibrations]) > 0.25
    assert not any(rings(one, 0) for one in calibrations)
    assert all(rings(one, 3) for one in calibrations)
