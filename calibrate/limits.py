"""Every limit that a policy asks for, set from the stored records alone."""

import numpy as np
from msgspec.structs import replace

from ood_edge.calibrate.answers import Answers, event_answers, frame_answers, knows_errors
from ood_edge.calibrate.data.samples import names_good_parts
from ood_edge.calibrate.data.splits import ENOUGH_SITES
from ood_edge.calibrate.sureness import find_limits
from ood_edge.calibrate.thresholds import (
    catch_threshold,
    find_threshold,
    groups_needed,
    with_threshold,
)
from ood_edge.runtime.bundle.calibration import Calibration, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.results.categories import names_empty


def sites_needed(policy: Policy) -> int:
    """For the promises to cover a new camera."""
    rates = [rate for rate in (policy.review_rate, policy.max_miss) if rate is not None]
    return max(ENOUGH_SITES, groups_needed(min(rates), policy.confidence))


def lacks_empties(card: ModelCard, calibration: Calibration) -> bool:
    """Whether a model of animals was calibrated on no empty frame.

    Each `empty` that it gave was then a missed animal, so none may be accepted.
    """
    return card.animals is not None and not any(map(names_empty, calibration.images.labels))


def with_limits(draft: Calibration, bundle: Bundle) -> Calibration:
    policy, images, card = draft.policy, draft.images, bundle.model
    is_classifier = card.detector is None and len(card.classes) > 1
    good = [name for name in card.classes if name in card.good_classes or names_good_parts(name)]
    has_sites = images.has_new_sites and len(set(images.sites)) >= sites_needed(policy)
    draft = replace(
        draft,
        good_classes=good if is_classifier else [],
        counts_sites=has_sites,
    )
    return replace(draft, records=[_limited(record, draft, bundle) for record in draft.records])


def _limited(record: Record, calibration: Calibration, bundle: Bundle) -> Record:
    policy, limits, event_limits = calibration.policy, None, None
    record = with_threshold(record, calibration, policy.score)
    may_clear = not lacks_empties(bundle.model, calibration)
    if policy.max_error is not None or policy.max_miss is not None or not may_clear:
        if not knows_errors(record):
            raise OodEdgeError(
                f"{bundle.calibration_file} does not say which boxes of {record.graph} were wrong, "
                "so --max-error and --max-miss need the images again: "
                f"`{bundle.calibrate_command}`."
            )
        frames = frame_answers(calibration, record, bundle.model.classes)
        limits = find_limits(frames, policy, record.threshold, may_clear=may_clear)
    has_choice = not predictor_type(bundle.kind).knows_only_good_parts(bundle.model)
    if has_choice and (events := event_answers(calibration, record)):
        threshold = _event_threshold(events, record, calibration)
        event_limits = find_limits(events, policy, threshold, may_clear=may_clear)
    return replace(record, limits=limits, event_limits=event_limits)


def _event_threshold(events: Answers, record: Record, calibration: Calibration) -> float:
    policy = calibration.policy
    threshold = find_threshold(events.score, events.units, policy.review_rate, policy.confidence)
    if policy.catch is None or calibration.unknown is None:
        return threshold
    groups = calibration.unknown.groups
    means = np.bincount(groups, record.unknown_scores[policy.score]) / np.bincount(groups)
    each = np.arange(len(means))
    return min(
        threshold, catch_threshold(events.score, means, each, policy.catch, policy.confidence)
    )
