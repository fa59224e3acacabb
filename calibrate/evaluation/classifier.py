"""`evaluate` for a classifier: its labels, and the images that it sends to review."""

from ood_edge.calibrate.evaluation.breakdowns import (
    Breakdowns,
    ScoreReport,
    accuracy,
    count_pairs,
    score_reports,
    shared_breakdowns,
)
from ood_edge.calibrate.evaluation.metrics import Interval
from ood_edge.calibrate.evaluation.scored_set import ScoredSet


class Evaluation(Breakdowns, frozen=True, kw_only=True):
    accuracy: float
    """On all the known images, whether accepted or not."""
    accuracy_interval: Interval
    scores: dict[str, ScoreReport]


def evaluate_classifier(trial: ScoredSet) -> Evaluation:
    overall = accuracy(trial, trial.known)
    assert overall
    return Evaluation(
        **shared_breakdowns(trial),
        confusion=count_pairs(
            (image.sample.label, trial.guesses(index)[0])
            for index, image in enumerate(trial.images)
            if trial.known[index]
        ),
        accuracy=overall.value,
        accuracy_interval=overall.interval,
        scores=score_reports(trial),
    )
