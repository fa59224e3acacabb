"""Why a frame, a box or an event goes to review. Running, calibrating and evaluating ask here."""

from typing import NamedTuple

from ood_edge.runtime.results.row import Limits, Reason


class Evidence(NamedTuple):
    """All that the decision knows of a frame, a box or an event."""

    score: float
    """The deciding score."""
    confidence: float = 1.0
    """That of the least sure label."""
    crowded: bool = False
    damaged: bool = False
    camera_changed: bool = False
    says_empty: bool = False
    """The answer is that the frame is empty, or the part good."""


def review_reasons(evidence: Evidence, limits: Limits) -> tuple[Reason, ...]:
    """No reason means `accept`."""
    doubts: dict[Reason, bool] = {
        "unfamiliar": not evidence.score <= limits.threshold,
        "low_confidence": not evidence.confidence >= limits.least_confidence(evidence.says_empty),
        "crowded": evidence.crowded,
        "damaged": evidence.damaged,
        "camera_changed": evidence.camera_changed,
    }
    return tuple(reason for reason, holds in doubts.items() if holds)
