"""The decision: whether a frame is accepted or goes to review, and why."""

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.bundle.calibration import Calibration, Policy, PValues, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.predictors.prediction import BoxLabel, Prediction, with_labels
from ood_edge.runtime.predictors.verdict import give_verdict
from ood_edge.runtime.results.reasons import Evidence, review_reasons
from ood_edge.runtime.results.row import Detection, Guess, PassRule, Result
from ood_edge.runtime.storage import short_hash


def scoring_id(bundle: Bundle, graph: str, backend: str, policy: Policy) -> str:
    """Equal for rows whose raw scores can be compared, whatever their thresholds."""
    return short_hash([bundle.manifest.id, bundle.classifier_id, graph, backend, *policy.scoring])


class DecisionRule:
    """Judges rows by one record of a calibration. It needs no model.

    A row whose camera has thresholds of its own is judged by those. The attributes are the others'.
    """

    def __init__(
        self, bundle: Bundle, calibration: Calibration, record: Record, pass_rule: PassRule | None
    ) -> None:
        self.threshold = record.threshold
        self.limits, self.event_limits = calibration.limits(record), record.event_limits
        # A production line has one camera, where a survey may add a new one at any time.
        only_good_parts = predictor_type(bundle.kind).knows_only_good_parts(bundle.model)
        is_line = only_good_parts or pass_rule is not None
        self._sizes_wh = calibration.images.sizes_wh if is_line else []
        self._calibration, self._pass_rule = calibration, pass_rule
        self._is_starter = bundle.model.is_starter
        score, units = calibration.policy.score, np.array(calibration.units)
        self._p_values = PValues(record.scores[score], units)
        if boxes := record.boxes:
            self._box_p_values = PValues(boxes.scores[score], units[boxes.images])
        self._by_camera = {
            name: DecisionRule(
                bundle, replace(own, id=calibration.id), own.record_like(record), pass_rule
            )
            for name, own in calibration.cameras.items()
        }

    def judge(self, row: Result) -> Result:
        """`row`, with every field set that depends on the calibration or the pass rule.

        Of its `reasons`, only `crowded` and `damaged` are read. A row with no score, which is an
        error or `non_finite`, keeps its status.
        """
        if (name := self._calibration.name_for(row.camera)) is not None:
            return self._by_camera[name].judge(row)
        row = replace(
            row,
            threshold=self.threshold,
            calibration_id=self._calibration.id,
            pass_rule=self._pass_rule,
            verdict=None,
            event_limits=self.event_limits if row.top_labels else None,
        )
        if row.ood_score is not None:
            row = self._judge_scores(row, row.ood_score)
        if self._pass_rule is None:
            return row
        return replace(row, verdict=give_verdict(self._pass_rule, row))

    def camera_changed(self, size_wh: tuple[int | None, int | None]) -> bool:
        return bool(self._sizes_wh) and size_wh not in self._sizes_wh

    def evidence(self, prediction: Prediction, size_wh: tuple[int, int]) -> Evidence:
        """What `judge` would go by, for the row that `prediction` fills."""
        calibration = self._calibration
        evidence = prediction.evidence(calibration.policy.score, calibration.good_classes)
        return evidence._replace(camera_changed=self.camera_changed(size_wh))

    def _judge_scores(self, row: Result, score: float) -> Result:
        boxes = row.detections
        if boxes is not None:
            boxes = tuple(self._judge_box(box) for box in boxes)
        doubts = Evidence(
            score,
            crowded="crowded" in row.reasons,
            damaged="damaged" in row.reasons,
            camera_changed=self.camera_changed((row.width, row.height)),
        )
        labels = None if boxes is None else [_label_of(box) for box in boxes]
        good = self._calibration.good_classes
        evidence = with_labels(doubts, row.top_labels, labels, row.empty_confidence, good)
        reasons = review_reasons(evidence, self.limits)
        if self._is_starter:  # No confidence would be enough, so that is not the reason.
            reasons = ("untrained", *(one for one in reasons if one != "low_confidence"))
        return replace(
            row,
            status="review" if reasons else "accept",
            reasons=reasons,
            p_value=float(self._p_values(score)),
            detections=boxes,
            flaws=row.flaws if reasons or row.flaws is None else (),
            looks=row.looks if reasons else None,
        )

    def _judge_box(self, box: Detection) -> Detection:
        evidence = with_labels(Evidence(box.ood_score), (), [_label_of(box)])
        reasons = review_reasons(evidence, self.limits)
        return replace(
            box,
            status="review" if reasons else "accept",
            p_value=float(self._box_p_values(box.ood_score)),
        )


def _label_of(box: Detection) -> BoxLabel:
    return BoxLabel(box.detector or Guess(box.label, box.confidence), box.top_labels)
