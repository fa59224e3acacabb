"""`--max-error` and `--max-miss`, on drawn answers. The benchmark runs the same for longer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.promises import run_splits, shares
from benchmarks.simulated_promises import (
    SCENARIOS,
    Survey,
    accepted_by,
    default_policy,
    simulate,
)
from ood_edge.calibrate.answers import Answers, event_label
from ood_edge.calibrate.sureness import find_limits
from ood_edge.calibrate.workload import measure_outcome
from ood_edge.runtime.bundle.limits import NEVER
from ood_edge.runtime.results.reasons import Evidence

POLICY = default_policy()


def answers(*runs, frames=1):
    """Each run is (groups, confidence, what is said, what is true)."""
    rows = [run[1:] for run in runs for _ in range(run[0] * frames)]
    groups = np.arange(len(rows)) // frames
    return Answers.of(
        [Evidence(0.0, confidence, says_empty=said == "empty") for confidence, said, _ in rows],
        is_empty=[truth == "empty" for *_, truth in rows],
        given=np.ones(len(rows)),
        wrong=[float(said != truth) for _, said, truth in rows],
        groups=groups,
        units=groups,
    )


@pytest.mark.parametrize(
    ("name", "least_accepted"),
    [
        ("20 bursts of 5, 99% right", 0.6),
        ("80 bursts of 5, 96% right", 0.85),
        ("40 visits of 13 at 35 sites, 85% right", 0.3),
        ("350 frames at 35 sites, 75% right", 0.3),
        ("2,000 frames, 85% right", 0.6),
        ("2,000 frames at 25 unlike sites, 80% right", 0.5),
        ("Cross-validated, 350 frames at 35 sites", 0.4),
    ],
)
def test_each_promise_holds_and_much_is_accepted(name, least_accepted):
    trials = simulate(SCENARIOS[name], POLICY, 40)
    for figure in ("wrong", "lost", "unfamiliar"):
        each = shares(trials, figure)[0]
        assert each.mean() <= 0.05 + 2 * each.std() / np.sqrt(len(each)), figure
    assert shares(trials, "accepted")[0].mean() >= least_accepted


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith("Weak")])
def test_a_model_that_is_far_too_weak_accepts_next_to_nothing(name):
    accepted = shares(simulate(SCENARIOS[name], POLICY, 40), "accepted")[0]
    assert (accepted > 0).mean() <= 0.1
    assert accepted.mean() < 0.01


def test_max_miss_holds_where_max_error_would_not_notice():
    """Nine frames in ten are empty, so losing a fifth of the animals is only 2% of the labels."""
    survey = Survey(1000, 1, 0.6, insight=0.3, empty=0.9)
    policy = replace(POLICY, max_error=None, review_below=0.0)

    def lost(policy):
        limits = [find_limits(own, policy, np.inf) for own, _ in draws]
        pairs = zip(draws, limits, strict=True)
        return np.mean([measure_outcome(new, one).lost for (_, new), one in pairs])

    random = np.random.default_rng(0)
    draws = [(own, new.take(np.arange(2000))) for own, new in map(survey, [random] * 30)]
    assert lost(replace(policy, max_miss=None)) > 0.15
    assert 0.03 < lost(policy) < 0.058


def test_confidence_makes_it_a_bound():
    survey = Survey(600, 3, 0.85, insight=1)
    on_average, bounded = (simulate(survey, default_policy(c), 30) for c in (None, 0.9))
    assert (shares(on_average, "wrong")[0] > 0.05).mean() > 0.15
    assert (shares(bounded, "wrong")[0] > 0.05).mean() <= 0.1
    assert shares(bounded, "accepted")[0].mean() > 0.3


@pytest.mark.parametrize("frames", [1, 10])
@pytest.mark.parametrize(("confidence", "needed"), [(None, 19), (0.95, 59)])
def test_right_labels_must_come_from_enough_groups(frames, confidence, needed):
    def limit(groups):
        own = answers((groups, 0.9, "deer", "deer"), frames=frames)
        return find_limits(own, default_policy(confidence), 1).review_below

    assert (limit(needed - 1), limit(needed)) == (NEVER, 0.5)


def test_a_tie_is_accepted_whole_or_not_at_all():
    own = answers((40, 0.9, "deer", "deer"), (30, 0.7, "deer", "deer"), (9, 0.7, "deer", "fox"))
    assert find_limits(own, POLICY, 1).review_below == 0.9


def test_empty_frames_are_cleared_though_the_animals_cannot_be_named():
    own = answers(
        (50, 0.95, "deer", "deer"), (50, 0.95, "deer", "fox"), (60, 0.8, "empty", "empty")
    )
    limits = find_limits(own, POLICY, 1)
    assert (own.accepted(limits) == own.is_empty).all()


def test_nothing_is_cleared_without_enough_animals_to_count_misses_on():
    own = answers((18, 0.9, "deer", "deer"), (200, 0.99, "empty", "empty"))
    assert find_limits(own, POLICY, 1).clear_from == NEVER
    assert own.accepted(find_limits(own, replace(POLICY, max_miss=0.1), 1)).all()


def test_errors_that_come_from_one_site_leave_more_room():
    own = answers((480, 0.8, "deer", "deer"), (20, 0.8, "deer", "fox"))
    spread, together = np.arange(500) % 25, np.arange(500) // 20
    limits = [
        find_limits(Answers(**vars(own) | {"units": u}), POLICY, 1) for u in (spread, together)
    ]
    assert [one.review_below for one in limits] == [0.5, NEVER]


@given(
    st.integers(0, 999),
    st.sampled_from([1, 4]),
    st.floats(0.5, 0.99),
    st.floats(0.02, 0.3),
    st.floats(0.02, 0.3),
)
def test_the_calibration_frames_keep_the_promises_in_any_order(seed, frames, right, error, miss):
    random = np.random.default_rng(seed)
    own = Survey(80, frames, right).visits(random, 80, frames, None)
    policy = replace(POLICY, max_error=error, max_miss=miss)
    limits = find_limits(own, policy, 1.5)
    assert find_limits(own.take(random.permutation(len(own.score))), policy, 1.5) == limits
    assert (accepted_by(limits, own) == own.accepted(limits)).all()
    outcome = measure_outcome(own, limits)
    assert (outcome.wrong or 0) <= error
    assert outcome.lost <= miss


def test_splits_of_stored_scores_are_tested_on_what_did_not_set_the_limits():
    own = answers((90, 0.9, "deer", "deer"), (30, 0.9, "deer", "fox"))
    trials = run_splits(own, own.groups // 30, POLICY, splits=20, share=0.75)
    # Only the split that never sees the foxes accepts, and it is then tested on them.
    assert set(shares(trials, "wrong")[0]) == {0, 1}


def test_an_event_is_its_commonest_animal():
    assert event_label(["empty", "empty", "empty", "fox", "deer", "deer"]) == "deer"
    assert event_label(["blank"]) == "blank"
