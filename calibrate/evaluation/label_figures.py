"""The figures of a model that gives each image one label."""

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

    @property
    def frame_scores(self) -> dict[str, ScoreReport]:
        return self.scores


def measure_labels(scored: ScoredSet) -> Evaluation:
    overall = accuracy(scored, scored.known)
    assert overall
    return Evaluation(
        **shared_breakdowns(scored),
        confusion=count_pairs(
            (image.sample.label, scored.said(index)[0])
            for index, image in enumerate(scored.images)
            if scored.known[index]
        ),
        accuracy=overall.value,
        accuracy_interval=overall.interval,
        scores=score_reports(scored),
    )
