"""A model's `Standing` on test images."""

from ood_edge.calibrate.evaluation.box_figures import DetectorEvaluation
from ood_edge.calibrate.evaluation.breakdowns import Breakdowns
from ood_edge.calibrate.evaluation.metrics import Share
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.evaluation.standing import Standing, right_share


def standing_on_test(scored: ScoredSet, evaluation: Breakdowns) -> Standing:
    wrong, known, unknown = _wrong_labels(evaluation), evaluation.known, evaluation.unknown
    accepted, lost = evaluation.accepted_known, evaluation.lost_as_empty_known
    mistakes = {
        name: (round((1 - report.accuracy) * report.images), report.images)
        for name, report in evaluation.by_class.items()
        if report.accuracy is not None and not scored.boxes
    }
    right = right_share(mistakes, scored.card)
    if isinstance(evaluation, DetectorEvaluation) and evaluation.recall_interval:
        right = min(evaluation.precision, evaluation.recall)
    missed = {
        name: report.images - report.sent_to_review
        for name, report in evaluation.by_unknown_class.items()
        if name
    }
    return Standing(
        card=scored.card,
        policy=scored.policy,
        calibration_groups=scored.calibration_groups,
        lacks_empties=scored.lacks_empties,
        is_test=True,
        accepted=accepted.value if accepted else None,
        wrong=wrong.value if wrong else None,
        lost=lost.value if lost else None,
        right=right,
        mistakes=mistakes,
        escapes=1 - unknown.review.value if unknown else None,
        hardest_unknown=max(missed, key=lambda name: missed[name], default=None),
        breaks_promise=bool(known and known.above_promise)
        or any(is_broken(evaluation, name) for name in ("max_error", "max_miss")),
    )


def is_broken(evaluation: Breakdowns, promise: str) -> bool:
    """Whether the known images are clearly above `max_error` or `max_miss`."""
    found = _wrong_labels(evaluation) if promise == "max_error" else evaluation.lost_as_empty_known
    asked = evaluation.promises.get(promise)
    return bool(found and asked and found.interval[0] > asked.asked)


def _wrong_labels(evaluation: Breakdowns) -> Share | None:
    """On accepted known images. For a detector it counts boxes, as the promise does."""
    right = evaluation.accuracy_accepted
    return right.rest if right else None
