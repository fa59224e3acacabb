"""`calibrate`: score held-out images with every graph, and store the thresholds."""

from datetime import datetime, timezone

from msgspec.structs import replace

from ood_edge.calibrate.answers import knows_errors
from ood_edge.calibrate.changes import log_changes
from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.held_out import model_inputs, read_known, scan_held_out
from ood_edge.calibrate.limits import with_limits
from ood_edge.calibrate.listing import list_images
from ood_edge.calibrate.policy import CalibrationOptions, policy_for
from ood_edge.calibrate.records import record_graphs
from ood_edge.calibrate.storing import (
    require_own_calibration,
    require_shared_scoring,
    store_calibration,
)
from ood_edge.calibrate.thresholds import require_groups
from ood_edge.calibrate.unknowns import (
    ScoredUnknowns,
    require_apart,
    require_apart_by_scores,
    scan_unknown,
    stored_unknowns,
)
from ood_edge.runtime.bundle.calibration import (
    Calibration,
    CalibrationImages,
    Policy,
    Record,
)
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import BoxFiles, GivenBoxes, open_boxes
from ood_edge.runtime.predictors.given_boxes import require_calibrated_way, require_takes_boxes
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, require_writable


def calibrate(
    bundle: StrPath,
    data: StrPath | None = None,
    options: CalibrationOptions | None = None,
    *,
    unknown: StrPath | None = None,
    classifier: StrPath | None = None,
    boxes: BoxFiles | None = None,
    camera: str | None = None,
) -> Calibration:
    """Calibrate on `data`, or with no `data`, apply new options to the stored scores.

    Settings that `options` leaves out stay as they were.

    Args:
        unknown: bad parts or other unknown things, for `options.catch`. Their scores take the
            place of any earlier ones. `summarize` says how many are caught, and at what cost.
        classifier: calibrate the pair, and leave each bundle's own calibration alone.
        boxes: MegaDetector's output for the images. The thresholds then hold only with such boxes.
        camera: set thresholds for this camera alone. Its settings start as the other cameras'.
    """
    options = options or CalibrationOptions()
    opened = Bundle.open(bundle, classifier, camera=camera)
    opened.require_trained("calibrate")
    if boxes:
        require_takes_boxes(opened.kind, bundle)
    boxes = open_boxes(boxes)
    if data is None:
        return _with_stored_scores(opened, options, unknown, boxes)
    earlier = _earlier_calibration(opened)
    if earlier is None and opened.is_calibrated:
        log.warning(
            "%s is unusable, so settings start from their defaults.", opened.calibration_file
        )
    policy = policy_for(opened, options, earlier.policy if earlier else None)
    require_writable(opened.path)
    samples = with_finds(read_known(data, *(part.model for part in opened.parts)), boxes, data)
    unfair = predictor_type(opened.kind).unfair_hashes(opened)
    images = scan_held_out(samples, str(data), unfair, policy)
    strangers = None if unknown is None else scan_unknown(opened, policy, unknown, boxes)
    return calibrate_images(opened, images, options, strangers)


def _with_stored_scores(
    bundle: Bundle, options: CalibrationOptions, unknown: StrPath | None, boxes: GivenBoxes | None
) -> Calibration:
    if options.backend != "auto" and unknown is None:
        raise OodEdgeError("--backend scores the images again, so it needs DATA too.")
    if boxes and unknown is None:
        raise OodEdgeError("--boxes scores the images again, so it needs DATA too.")
    require_own_calibration(bundle)
    stored = bundle.calibration()
    if unknown is not None:
        require_calibrated_way(bundle, stored.policy, boxes is not None)
    policy = policy_for(bundle, options, stored.policy)
    if policy.min_confidence != stored.policy.min_confidence:
        raise OodEdgeError("--min-confidence changes which boxes count, so it needs DATA too.")
    if policy.classify != stored.policy.classify:
        raise OodEdgeError("--classify changes the boxes' scores, so it needs DATA too.")
    groups = len(set(stored.images.groups))
    require_groups(groups, policy.review_rate, policy.confidence, "The calibration set")
    require_writable(bundle.path)
    policy = replace(policy, classifier_score=stored.policy.classifier_score)
    require_shared_scoring(bundle, policy, stored)
    if unknown is None:
        unknowns = _keep_unknowns(stored, policy, stored.images)
    else:
        strangers = scan_unknown(bundle, policy, unknown, boxes)
        unknowns = _score_unknowns(bundle, strangers, policy, options.backend, stored.images)
    return _store(bundle, policy, stored.images, stored.records, unknowns, stored)


def _earlier_calibration(bundle: Bundle) -> Calibration | None:
    try:
        return bundle.calibration()
    except OodEdgeError:
        if bundle.camera is not None:  # The other cameras need one too.
            raise
        return None


def calibrate_images(
    bundle: Bundle,
    images: list[ScannedImage],
    options: CalibrationOptions,
    unknown: list[ScannedImage] | None = None,
) -> Calibration:
    """Calibrate on images that are known to be held out. `unknown` is from `scan_unknown`."""
    earlier = _earlier_calibration(bundle)
    policy = policy_for(bundle, options, earlier.policy if earlier else None)
    has_boxes = predictor_type(bundle.kind).takes_finds and images[0].sample.finds is not None
    policy = replace(policy, boxes=has_boxes)
    require_shared_scoring(bundle, policy, earlier)
    images = model_inputs(images, bundle.model)
    listing = list_images(images, policy, bundle)
    # What other backends made of these very images still holds.
    is_same = earlier and earlier.images.fingerprint == listing.fingerprint
    kept = earlier.records if earlier and is_same else []
    if policy.max_error or policy.max_miss:
        kept = [record for record in kept if knows_errors(record)]
    if unknown is None:
        unknowns = _keep_unknowns(earlier, policy, listing)
    else:
        unknowns = _score_unknowns(bundle, unknown, policy, options.backend, listing)
        if earlier and earlier.unknown == unknowns.images:
            unknowns.records.extend(one for one in kept if one.unknown_scores)
        if policy.catch is not None:
            kept = _with_unknown_scores(kept, unknowns, bundle, policy)
    records = record_graphs(bundle, images, policy, options.backend, kept)
    return _store(bundle, policy, listing, records, unknowns, earlier)


def _score_unknowns(
    bundle: Bundle,
    images: list[ScannedImage],
    policy: Policy,
    backend: str,
    known: CalibrationImages,
) -> ScoredUnknowns:
    listing = list_images(images, policy, bundle)
    require_apart(known, listing)
    if known.sizes_wh and (odd := sum(one.size_wh not in known.sizes_wh for one in images)):
        log.warning(
            "%d of the --unknown samples have another size than the calibration frames. Unless "
            "they are from the same camera, they look stranger than real ones would.",
            odd,
        )
    records = record_graphs(bundle, images, policy, backend, [])
    return ScoredUnknowns(listing, [replace(one, unknown_scores=one.scores) for one in records])


def _keep_unknowns(
    earlier: Calibration | None, policy: Policy, known: CalibrationImages
) -> ScoredUnknowns | None:
    unknowns = stored_unknowns(earlier, policy)
    if unknowns is not None:
        require_apart(known, unknowns.images)
    elif earlier and earlier.unknown:
        stale = "The new settings change the scores of the stored --unknown samples"
        if policy.catch is not None:
            raise OodEdgeError(f"{stale}. Give them again, or add --no-catch.")
        log.warning("%s, so those are forgotten.", stale)
    elif policy.catch is not None:
        raise OodEdgeError(
            "--catch needs samples of what to catch. Add --unknown DATA, with images of bad parts "
            "or other unknown things."
        )
    return unknowns


def _with_unknown_scores(
    records: list[Record], unknowns: ScoredUnknowns, bundle: Bundle, policy: Policy
) -> list[Record]:
    usable = []
    for record in records:
        if unknowns.give_to(record, bundle, policy).unknown_scores:
            usable.append(record)
        else:
            log.warning(
                "The threshold of %s on %s is forgotten: nothing here reproduces its answers, so "
                "--catch cannot be set for it.",
                record.graph,
                record.backend_details,
            )
    return usable


def _store(
    bundle: Bundle,
    policy: Policy,
    images: CalibrationImages,
    records: list[Record],
    unknowns: ScoredUnknowns | None,
    earlier: Calibration | None,
) -> Calibration:
    if unknowns is None:
        records = [replace(record, unknown_scores={}) for record in records]
    else:
        records = [unknowns.give_to(record, bundle, policy) for record in records]
        if not images.hashes:
            require_apart_by_scores(records[0], unknowns.images)
    if policy.catch is not None:
        _require_unknown_scores(records, bundle)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    draft = Calibration(
        bundle.manifest.id,
        now,
        policy,
        images,
        records,
        scoring_changed=bool(
            earlier and (earlier.scoring_changed or earlier.policy.scoring != policy.scoring)
        ),
        unknown=unknowns.images if unknowns else None,
    )
    calibration = with_limits(draft, bundle)
    store_calibration(bundle, calibration, earlier)
    log_changes(calibration, earlier)
    return bundle.calibration()


def _require_unknown_scores(records: list[Record], bundle: Bundle) -> None:
    if lacking := [record for record in records if not record.unknown_scores]:
        raise OodEdgeError(
            f"--catch cannot be set for {lacking[0].graph} on {lacking[0].backend_details}: the "
            "--unknown samples were scored by a backend that does not reproduce its answers. "
            f"Score both here: `{bundle.calibrate_command} --unknown SAMPLES`. Or add --no-catch."
        )
