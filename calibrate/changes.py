"""What a new calibration changed, for the log."""

import numpy as np
from msgspec.structs import asdict

from ood_edge.calibrate.promises import list_promises
from ood_edge.runtime.bundle.calibration import Calibration, group_weights
from ood_edge.runtime.progress import log

_SUSPECT_EXCESS = 0.15
"""How far past its rate the old threshold may flag the new images, before they are suspect."""


def log_changes(calibration: Calibration, earlier: Calibration | None) -> None:
    if earlier:
        _log_settings(calibration, earlier)
        _warn_of_a_bad_batch(calibration, earlier)
    strictest = max(calibration.records, key=calibration.rate_in_force)
    causes = {
        "overruled": f"--catch raises it to about {calibration.rate_in_force(strictest):.3g}",
        "unproven": "the samples are too few",
    }
    for name, promise in list_promises(calibration, strictest).items():
        if cause := causes.get(promise.state):
            option = name.replace("_", "-")
            log.warning("--%s %g is not promised: %s.", option, promise.asked, cause)


def _log_settings(calibration: Calibration, earlier: Calibration) -> None:
    for name, before in asdict(earlier.policy).items():
        if before != (after := getattr(calibration.policy, name)):
            before, after = (_spoken(value) for value in (before, after))
            log.info("--%s changes from %s to %s.", name.replace("_", "-"), before, after)


def _spoken(value: object) -> object:
    return "on" if value is True else "off" if value is None or value is False else value


def _warn_of_a_bad_batch(calibration: Calibration, earlier: Calibration) -> None:
    record, is_new = calibration.records[0], calibration.images.hashes != earlier.images.hashes
    old = earlier.records_of(record.graph, record.backend)
    if not (old and is_new and earlier.policy.scoring == calibration.policy.scoring):
        return
    flagged = np.array(record.scores[calibration.policy.score]) > old[0].threshold
    share = np.average(flagged, weights=group_weights(calibration.images.groups))
    if share > earlier.rate_in_force(old[0]) + _SUSPECT_EXCESS:
        log.warning(
            "The old threshold called %.0f%% of these images unfamiliar, and the new one lets "
            "such images through. If nobody has checked that each is what its label says, such as "
            "a good part, calibrate again on images that someone has.",
            100 * share,
        )
