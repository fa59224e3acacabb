"""Which of the things that a policy asks for its calibration can promise."""

from typing import Literal

import msgspec

from ood_edge.calibrate.thresholds import can_promise_catch
from ood_edge.runtime.bundle.calibration import Calibration, Record


class Promise(msgspec.Struct, frozen=True):
    asked: float
    state: Literal["promised", "overruled", "unproven"]
    """`overruled` gave way to a promise that needs more review. `unproven` has too few groups."""


def list_promises(calibration: Calibration, record: Record) -> dict[str, Promise]:
    """By the field of `Policy` that asks for each. One that is off is left out."""
    policy = calibration.policy
    holds = record.threshold_for == "review_rate"
    promises = {"review_rate": Promise(policy.review_rate, "promised" if holds else "overruled")}
    for name, asked in {"max_error": policy.max_error, "max_miss": policy.max_miss}.items():
        if asked is not None:  # What they cannot vouch for goes to review, so they always hold.
            promises[name] = Promise(asked, "promised")
    if policy.catch is not None and calibration.unknown is not None:
        holds = can_promise_catch(calibration.unknown.groups, policy.catch, policy.confidence)
        promises["catch"] = Promise(policy.catch, "promised" if holds else "unproven")
    return promises
