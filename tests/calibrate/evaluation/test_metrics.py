import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.metrics import roc_curve as reference_curve

from ood_edge.calibrate.evaluation import metrics
from ood_edge.calibrate.evaluation.figure_text import percent, rounded
from ood_edge.calibrate.evaluation.metrics import roc_curve, separation, share


def ungrouped(known, unknown):
    return separation(known, np.arange(len(known)), unknown, -1 - np.arange(len(unknown)))


@given(*[st.lists(st.integers(0, 25), min_size=1, max_size=60)] * 2)
def test_every_figure_agrees_with_scikit_learn(known, unknown):
    truth, scores = np.repeat([0, 1], [len(known), len(unknown)]), np.array(known + unknown)
    found = ungrouped(known, unknown)
    assert found.auroc == pytest.approx(roc_auc_score(truth, scores))
    assert found.aupr == pytest.approx(average_precision_score(truth, scores))
    fpr, tpr, _ = reference_curve(truth, scores, drop_intermediate=False)
    assert np.allclose(roc_curve(known, unknown), (fpr, tpr))
    assert found.fpr95 == pytest.approx(fpr[tpr >= 0.95][0])
    fpr, tpr, _ = reference_curve(1 - truth, -scores, drop_intermediate=False)
    assert found.fpr95_known_positive == pytest.approx(fpr[tpr >= 0.95][0])


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (3, 40), (59, 59), (500, 10_000)])
def test_groups_of_one_give_the_exact_binomial_interval(hits, count):
    expected = stats.binomtest(hits, count).proportion_ci()
    found = share(np.arange(count) < hits, np.arange(count))
    assert found.interval == pytest.approx(expected, abs=0.08 * (expected.high - expected.low))


def test_copies_are_no_new_evidence_for_a_share():
    hits, groups = np.arange(20) < 4, np.arange(20)
    copied = share(np.repeat(hits, 5), np.repeat(groups, 5))
    assert copied.interval == pytest.approx(share(hits, groups).interval)


def test_intervals_cover_the_truth_in_bursts():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    covered = []
    for _ in range(60):
        bursts = 0.9**0.5 * random.normal(size=(2, 40))[:, groups]
        known, unknown = bursts + 0.1**0.5 * random.normal(size=(2, 200)) + [[0], [1]]
        intervals = (
            (separation(known, groups, unknown, -1 - groups).auroc_interval, 0.5**0.5),
            (share(known > 1.5, groups).interval, -1.5),
        )
        covered.append([low <= stats.norm.cdf(z) <= high for (low, high), z in intervals])
    assert np.mean(covered, axis=0).min() >= 0.88


def test_the_shortcuts_for_large_sets_keep_the_intervals(monkeypatch):
    random = np.random.default_rng(0)
    known, unknown = random.normal(size=1500), random.normal(2, size=150)
    quick = ungrouped(known, unknown)
    monkeypatch.setattr(metrics, "_MAX_BLOCKS", 10**9)
    monkeypatch.setattr(metrics, "_MAX_LEVELS_A_SIDE", 10**9)
    full = ungrouped(known, unknown)
    for name in ("auroc_interval", "aupr_interval", "fpr95_interval"):
        low, high = getattr(full, name)
        assert getattr(quick, name) == pytest.approx((low, high), abs=0.12 * (high - low)), name


def test_a_few_groups_get_no_interval():
    found = separation(np.arange(50), np.arange(50), np.arange(40, 60), np.arange(20) % 2 + 50)
    assert found.auroc > 0.9
    assert found.auroc_interval is None


def test_rounding_never_shows_all_or_none_falsely():
    assert [percent(v) for v in (0, 1e-5, 0.99999, 1)] == ["0.0%", "0.1%", "99.9%", "100.0%"]
    assert [rounded(v) for v in (0, 0.054, 0.646, 0.99999)] == ["0%", "5.4%", "65%", "99.9%"]
