"""Why a frame, a box or an event goes to review. Running, calibrating and evaluating ask here."""

from typing import NamedTuple

from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.results.row import Reason


class Evidence(NamedTuple):
    """All that the decision knows of a frame, a box or an event."""

    score: float
    """The deciding score."""
    confidence: float = 1.0
    """That of the frame's label, or of the least sure one that a classifier gave to a box."""
    crowded: bool = False
    damaged: bool = False
    camera_changed: bool = False
    says_empty: bool = False
    """The answer is that the frame is empty, or the part good."""
    box_confidence: float = 1.0
    """A detector's own, in its least sure box or, if it found none, in that."""


def review_reasons(evidence: Evidence, limits: Limits) -> tuple[Reason, ...]:
    """No reason means `accept`."""
    doubts: dict[Reason, bool] = {
        "unfamiliar": not evidence.score <= limits.threshold,
        "low_confidence": not _is_sure(evidence, limits),
        "crowded": evidence.crowded,
        "damaged": evidence.damaged,
        "camera_changed": evidence.camera_changed,
    }
    return tuple(reason for reason, holds in doubts.items() if holds)


def _is_sure(evidence: Evidence, limits: Limits) -> bool:
    for_labels, for_boxes = limits.review_below, limits.box_from
    if evidence.says_empty and limits.clear_from is not None:
        for_labels = for_boxes = limits.clear_from
    return evidence.confidence >= for_labels and evidence.box_confidence >= for_boxes
