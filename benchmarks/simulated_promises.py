"""The promises in simulated surveys, each calibrated afresh and then tested on new sites.

python -m benchmarks.simulated_promises [--trials 500] [--confidence 0.95]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from benchmarks.promises import Counts, calibrated_on, count, shares
from ood_edge.calibrate.answers import Answers
from ood_edge.calibrate.thresholds import groups_needed
from ood_edge.cli.text.tables import table
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.limits import Limits

TEST_FRAMES = 10_000
_NORMAL = NormalDist()

Draw = Callable[[np.random.Generator], tuple[Answers, Answers]]
"""Gives a calibration set, and new frames."""


def default_policy(confidence: float | None = None) -> Policy:
    return Policy("s", 0.05, confidence, 0.5, max_error=0.05, max_miss=0.05)


def _answers(score, confidence, says_empty, is_empty, wrong, groups, sites) -> Answers:
    ones = np.ones(len(score))
    return Answers(
        score=score,
        confidence=confidence.round(6),
        crowded=ones < 0,
        damaged=ones < 0,
        says_empty=says_empty,
        box_confidence=ones,
        is_empty=is_empty,
        given=ones,
        wrong=wrong.astype(float),
        groups=groups,
        units=sites,
    )


@dataclass(frozen=True)
class Survey:
    """A frame's label is right if what the model sees of it, plus what it cannot, is above 0.

    Both are shared in part by a burst and by a site, and so is the frame's score.
    """

    groups: int
    frames: int
    right: float
    sites: int | None = None
    insight: float = 1.2
    """The spread of the seen part over that of the unseen. At 0, confidence says nothing."""
    site_share: float = 0.15
    empty: float = 0.2
    """The share of visits with no animal. Half of the mistakes on the others say `empty`."""

    def __call__(self, random: np.random.Generator) -> tuple[Answers, Answers]:
        own = self.visits(random, self.groups, self.frames, self.sites)
        return own, self.visits(random, TEST_FRAMES, 1, None)

    def visits(self, random, groups: int, frames: int, sites: int | None) -> Answers:
        group = np.repeat(np.arange(groups), frames)
        site = group
        if sites:
            busy = random.gamma(2, size=sites)
            more = random.choice(sites, groups - sites, p=busy / busy.sum())
            site = np.append(np.arange(sites), more)[group]

        def varying(group_share: float) -> np.ndarray:
            parts = [random.normal(size=groups)[site], random.normal(size=groups)[group]]
            variances = [self.site_share, group_share, 1 - self.site_share - group_share]
            return np.sqrt(variances) @ [*parts, random.normal(size=len(group))]

        seen = varying(0.45)
        ease = _NORMAL.inv_cdf(self.right) * np.hypot(self.insight, 1)
        mislabelled = (random.random(groups) < 0.005)[group]
        wrong = (self.insight * seen + varying(0.55) + ease < 0) | mislabelled
        is_empty = (random.random(groups) < self.empty)[group]
        misses = (random.random(groups) < 0.5)[group] & (self.empty > 0)
        says_empty = np.where(is_empty, ~wrong, wrong & misses)
        score = 0.9 * varying(0.45) - 0.4 * seen
        return _answers(score, 1 / (1 + np.exp(-seen)), says_empty, is_empty, wrong, group, site)


@dataclass(frozen=True)
class CrossValidated:
    """A nearest-mean classifier that learns from every visit. Five folds by site calibrate it."""

    groups: int
    frames: int
    sites: int
    apart: float = 0.6

    def __call__(self, random: np.random.Generator) -> tuple[Answers, Answers]:
        means = self.apart * random.normal(size=(5, 16))

        def visits(groups: int, frames: int, sites: int):
            group = np.repeat(np.arange(groups), frames)
            label, site = random.integers(5, size=groups)[group], group % sites
            noise = [random.normal(size=(one.max() + 1, 16))[one] for one in (site, group)]
            own = random.normal(size=(len(group), 16))
            return means[label] + 0.4 * noise[0] + 0.7 * noise[1] + 0.6 * own, label, group, site

        def distances(features, learnt, labels):
            centres = [learnt[labels == k].sum(0) / max(1, (labels == k).sum()) for k in range(5)]
            return np.stack([((features - centre) ** 2).sum(1) for centre in centres], axis=1)

        def answers(far, label, group, site):
            nearest, said = far.min(1), far.argmin(1)
            confidence = 1 / np.exp((nearest[:, None] - far) / 4).sum(1)
            return _answers(nearest, confidence, said == 0, label == 0, said != label, group, site)

        features, label, group, site = visits(self.groups, self.frames, self.sites)
        far = np.empty((len(group), 5))
        for fold in range(5):
            out = site % 5 == fold
            far[out] = distances(features[out], features[~out], label[~out])
        new, *truth = visits(TEST_FRAMES // 4, 1, TEST_FRAMES)
        return answers(far, label, group, site), answers(distances(new, features, label), *truth)


SCENARIOS: dict[str, Draw] = {
    "20 bursts of 5, 99% right": Survey(20, 5, 0.995, empty=0),
    "80 bursts of 5, 96% right": Survey(80, 5, 0.965),
    "200 bursts of 5, 96% right": Survey(200, 5, 0.965),
    "40 visits of 13 at 35 sites, 85% right": Survey(40, 13, 0.855, sites=35),
    "40 visits of 13 at 35 sites, 70% right": Survey(40, 13, 0.7, sites=35),
    "350 frames at 35 sites, 82% right": Survey(350, 1, 0.825, sites=35, insight=1, empty=0),
    "350 frames at 35 sites, 75% right": Survey(350, 1, 0.755, sites=35, empty=0),
    "2,000 frames, 85% right": Survey(2000, 1, 0.855, insight=1),
    "2,000 frames at 25 unlike sites, 80% right": Survey(2000, 1, 0.8, sites=25, site_share=0.4),
    "2,000 frames, 9 in 10 empty, 93% right": Survey(2000, 1, 0.935, insight=0.7, empty=0.9),
    "Cross-validated, 350 frames at 35 sites": CrossValidated(350, 1, 35),
    "Cross-validated, 60 visits of 13 at 35 sites": CrossValidated(60, 13, 35, apart=0.7),
    "Weak: 40 visits of 13, 50% right": Survey(40, 13, 0.5, sites=35, insight=0.5),
    "Weak: 350 frames, 55% right": Survey(350, 1, 0.55, sites=35, insight=0.5),
    "Weak: 2,000 frames, 80% right at any confidence": Survey(2000, 1, 0.8, insight=0),
    "Just too weak: 200 frames, 92% right at any confidence": Survey(200, 1, 0.925, insight=0),
}


def accepted_by(limits: Limits, answers: Answers) -> np.ndarray:
    """What `Answers.accepted` gives for a classifier, quickly enough for millions of frames."""
    least = np.where(answers.says_empty, limits.clear_from, limits.review_below)
    return (answers.score <= limits.threshold) & (answers.confidence >= least)


def simulate(draw: Draw, policy: Policy, trials: int) -> list[Counts]:
    """Empty if its groups or sites are too few for the policy."""
    random, outcomes = np.random.default_rng(0), []
    needed = groups_needed(policy.review_rate, policy.confidence)
    for _ in range(trials):
        own, new = draw(random)
        if len(set(own.units.tolist())) < needed:
            return []
        limits = calibrated_on(own, policy)
        outcomes.append(count(new, accepted_by(limits, new), limits.threshold))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--confidence", type=float)
    options = parser.parse_args()
    titles = "Accepts any", "Accepted", "Wrong", "Wrong, pooled", "Over 5% wrong", "Lost"
    rows = [["Calibration set", *titles, "Over 5% lost", "Unfamiliar"]]
    for name, draw in SCENARIOS.items():
        if trials := simulate(draw, default_policy(options.confidence), options.trials):
            (wrong, labels), lost = shares(trials, "wrong"), shares(trials, "lost")[0]
            figures = [
                (labels > 0).mean(),
                shares(trials, "accepted")[0].mean(),
                wrong.mean(),
                (wrong * labels).sum() / max(1, labels.sum()),
                (wrong > 0.05).mean(),
                lost.mean(),
                (lost > 0.05).mean(),
                shares(trials, "unfamiliar")[0].mean(),
            ]
            rows.append([name, *(f"{value:.1%}" for value in figures)])
    print(table(rows))


if __name__ == "__main__":
    main()
