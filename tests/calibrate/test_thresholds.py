import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm
from sklearn.metrics import roc_auc_score

from ood_edge.calibrate.evaluation.metrics import auroc, separation
from ood_edge.calibrate.thresholds import find_threshold, groups_needed, lowest_rate, pac_rank
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.bundle.calibration import PValues


@pytest.mark.parametrize(("count", "rank"), [(58, 0), (59, 1), (100, 2), (300, 9), (1000, 39)])
def test_pac_ranks_match_known_values(count, rank):
    assert pac_rank(count, 0.05, 0.95) == rank


@pytest.mark.parametrize(
    ("rate", "needed"),
    [
        (0.1, [22, 29, 44]),
        (0.05, [45, 59, 90]),
        (0.01, [230, 299, 459]),
        (0.001, [2302, 2995, 4603]),
    ],
)
def test_least_group_counts_match_known_values(rate, needed):
    assert [groups_needed(rate, confidence) for confidence in (0.9, 0.95, 0.99)] == needed
    assert groups_needed(rate) == round(1 / rate) - 1


@given(st.integers(1, 50_000), st.floats(0.001, 0.5), st.floats(0.51, 0.999))
def test_pac_rank_agrees_with_scipy(count, rate, confidence):
    rank = pac_rank(count, rate, confidence)
    assert binom.cdf(rank - 1, count, rate) <= (1 - confidence) * 1.00001
    assert binom.cdf(rank, count, rate) > (1 - confidence) * 0.99999


def test_each_group_counts_once_in_the_p_value():
    p = PValues([1, 2, 3, 4, 5], ["a", "b", "b", "b", "c"])
    assert p([0, 3, 3.5, 5, 6]) == pytest.approx(
        [1, (2 + 2 / 3) / 4, (2 + 1 / 3) / 4, 2 / 4, 1 / 4]
    )


@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=7), min_size=19, max_size=60),
    st.sampled_from([0.05, 0.1, 0.25]),
)
def test_the_threshold_flags_exactly_what_the_p_value_does(bursts, rate):
    scores = np.concatenate(bursts)
    groups = np.repeat(np.arange(len(bursts)), [len(burst) for burst in bursts])
    threshold, tried = find_threshold(scores, groups, rate), np.arange(-1, 32, 0.5)
    assert threshold in scores
    assert np.array_equal(tried > threshold, PValues(scores, groups)(tried) <= rate)


@given(st.integers(1, 3000), st.sampled_from([None, 0.9, 0.95]))
def test_the_rate_said_to_be_in_reach_is(groups, confidence):
    assert groups_needed(lowest_rate(groups, confidence), confidence) <= groups


def test_too_few_groups_are_refused_however_many_frames():
    with pytest.raises(OodEdgeError, match=r"too few groups: 9.*at least 19.*--review-rate 0\.1 "):
        find_threshold(np.arange(900), np.arange(900) % 9, 0.05)


def true_rates(correlation, sizes, confidence=None, grouped=True):
    """The real false-alarm rate of each of many calibrations, on standard normal scores."""
    random = np.random.default_rng(0)
    rates = []
    for _ in range(1500):
        events = random.normal(size=60)
        groups = np.repeat(np.arange(60), sizes(events))
        scores = correlation**0.5 * events[groups] + (1 - correlation) ** 0.5 * random.normal(
            size=len(groups)
        )
        named = groups if grouped else np.arange(len(groups))
        rates.append(norm.sf(find_threshold(scores, named, 0.05, confidence)))
    return np.array(rates)


@pytest.mark.parametrize("correlation", [0, 0.9, 1])
@pytest.mark.parametrize(
    "sizes", [lambda _: 1, lambda _: 5, lambda events: np.where(events < 0, 20, 1)]
)
def test_the_promise_holds_on_average_without_waste(correlation, sizes):
    assert 0.03 < true_rates(correlation, sizes).mean() < 0.052


def test_the_confident_promise_holds_for_correlated_bursts():
    assert np.mean(true_rates(0.9, lambda _: 5, 0.95) > 0.05) < 0.06


def test_ignoring_bursts_would_break_both_promises():
    assert np.mean(true_rates(0.9, lambda _: 5, 0.95, grouped=False) > 0.05) > 0.12
    assert true_rates(0.9, lambda events: np.where(events < 0, 20, 1), grouped=False).mean() > 0.15


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=30)] * 2)
def test_auroc_agrees_with_scikit_learn(known, unknown):
    expected = roc_auc_score([0] * len(known) + [1] * len(unknown), known + unknown)
    assert auroc(known, unknown) == pytest.approx(expected)


def test_copies_within_a_group_do_not_narrow_the_interval():
    known, unknown = np.random.default_rng(0).normal([[0], [1]], size=(2, 30))
    groups = np.arange(30)
    low, high = separation(known, groups, unknown, groups).auroc_interval
    assert low + 0.05 < auroc(known, unknown) < high - 0.05
    copies = (np.repeat(v, 5) for v in (known, groups, unknown, groups))
    assert separation(*copies).auroc_interval == pytest.approx((low, high))
