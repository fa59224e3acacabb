"""Judging the rows of an earlier run by the present calibration, with no model loaded."""

from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from ood_edge.runtime.bundle.calibration import Calibration
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.predictors.decision import DecisionRule, scoring_id
from ood_edge.runtime.results.history import Row
from ood_edge.runtime.results.row import PassRule, Result


class _Scoring(NamedTuple):
    """One graph on one backend, under the present calibration."""

    id: str
    rule: DecisionRule
    calibration_scores: frozenset[float]


class StoredScores:
    def __init__(self, bundle: Bundle, calibration: Calibration, pass_rule: PassRule | None):
        self._bundle, self._calibration, self._pass_rule = bundle, calibration, pass_rule
        self._ids = bundle.manifest.id, bundle.classifier_id
        self._scoring = cache(self._find_scoring)

    def fits(self, row: Row) -> bool:
        """Whether scoring the row's frame again would give the same raw scores."""
        if (row.bundle_id, row.classifier_id) != self._ids:
            return False
        scoring = self._scoring(row.graph, row.backend)
        if scoring is None:
            return False
        if isinstance(row, Result) and _lacks_empty_confidence(row, self._calibration):
            return False
        if row.scoring_id is not None:
            return row.scoring_id == scoring.id
        # An older row has no such id. Thresholds are never interpolated, so its threshold shows
        # which score decided it, unless a detector's score for the whole frame set it.
        return row.threshold in scoring.calibration_scores and not self._calibration.scoring_changed

    def judge(self, row: Result) -> Result:
        """What scoring a row that `fits` would give now, but it gains no `looks` or `flaws`."""
        scoring = self._scoring(row.graph, row.backend)
        assert scoring is not None
        return scoring.rule.judge(replace(row, scoring_id=scoring.id))

    def _find_scoring(self, graph: str, backend: str) -> _Scoring | None:
        policy = self._calibration.policy
        records = self._calibration.records_of(graph, backend)
        if not records or graph in self._bundle.idle_graphs(policy.score):
            return None
        if not all(own.records_of(graph, backend) for own in self._calibration.cameras.values()):
            return None
        return _Scoring(
            scoring_id(self._bundle, graph, backend, policy),
            DecisionRule(self._bundle, self._calibration, records[0], self._pass_rule),
            frozenset(records[0].scores[policy.score]),
        )


def _lacks_empty_confidence(row: Result, calibration: Calibration) -> bool:
    """An older detector's row does not say how sure it is that the frame is empty."""
    is_bare = row.detections == () and not row.top_labels
    policy = calibration.for_camera(row.camera).policy
    return is_bare and row.empty_confidence is None and bool(policy.max_error or policy.max_miss)
