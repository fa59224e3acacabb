import numpy as np
import pytest

from ood_edge.export.training.score_selection import Contest, choose_score


def choose(gap, groups, margin=0.0):
    """`rival` sets the unknowns `gap` further apart than `fused` does. Bursts are exact copies."""
    random, unknown = np.random.default_rng(0), np.arange(groups) % 2 == 1
    scores = random.normal(size=(groups, 2)) + np.outer(unknown, [0.5 + gap, 0.5])
    contest = Contest(scores, unknown, np.arange(groups)).resampled(np.full(groups, 400 // groups))

    def resample(random):
        return [contest.resampled(random.multinomial(groups, [1 / groups] * groups))]

    return choose_score(["rival", "fused"], [contest], resample, margin)


def test_a_clearly_better_score_displaces_fused():
    choice = choose(gap=0.8, groups=400)
    assert choice.score == "rival"
    assert choice.aurocs == pytest.approx({"rival": 0.82, "fused": 0.64}, abs=0.05)


def test_a_lead_in_a_few_bursts_or_within_the_margin_does_not():
    for choice in (choose(gap=0.8, groups=10), choose(gap=0.8, groups=400, margin=0.2)):
        assert choice.aurocs["rival"] > choice.aurocs["fused"]
        assert choice.score == "fused"
