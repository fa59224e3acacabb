"""`calibrate`: score held-out known images with every graph, and store the thresholds."""

import os
from datetime import datetime, timezone

from msgspec.structs import asdict, replace

from ood_edge.calibrate.data.samples import class_counts
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.frame_sizes import fixed_sizes
from ood_edge.calibrate.held_out import model_inputs, read_known, scan_held_out
from ood_edge.calibrate.policy import CalibrationOptions, policy_for
from ood_edge.calibrate.records import make_record
from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.runtime.backends import Backend, candidate_backends, open_backend
from ood_edge.runtime.bundle.calibration import Calibration, CalibrationImages, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, require_writable, short_hash, write_document


def calibrate(
    bundle: StrPath,
    data: StrPath | None = None,
    options: CalibrationOptions | None = None,
    *,
    classifier: StrPath | None = None,
) -> Calibration:
    """Calibrate on `data`, or with no `data`, apply new options to the stored scores.

    Settings that `options` leaves out stay as they were.
    With `classifier`, this calibrates the pair, and leaves each bundle's own calibration alone.
    """
    options = options or CalibrationOptions()
    opened = Bundle.open(bundle, classifier)
    if data is None:
        return _change_settings(opened, options)
    earlier = _earlier_calibration(opened)
    if earlier is None and opened.is_calibrated:
        log.warning(
            "%s is unusable, so settings start from their defaults.", opened.calibration_file
        )
    policy = policy_for(opened, options, earlier.policy if earlier else None)
    require_writable(opened.path)
    samples = read_known(data, *(part.model for part in opened.parts))
    images = scan_held_out(samples, str(data), opened.seen_hashes(), policy)
    return calibrate_images(opened, images, options)


def _change_settings(bundle: Bundle, options: CalibrationOptions) -> Calibration:
    if options.backend != "auto":
        raise OodEdgeError("--backend scores the images again, so it needs DATA too.")
    stored = bundle.calibration()
    policy = policy_for(bundle, options, stored.policy)
    if policy.min_confidence != stored.policy.min_confidence:
        raise OodEdgeError("--min-confidence changes which boxes count, so it needs DATA too.")
    if policy.classify != stored.policy.classify:
        raise OodEdgeError("--classify changes the boxes' scores, so it needs DATA too.")
    require_writable(bundle.path)
    policy = replace(policy, classifier_score=stored.policy.classifier_score)
    return _store(bundle, policy, stored.images, stored.records, stored)


def _earlier_calibration(bundle: Bundle) -> Calibration | None:
    try:
        return bundle.calibration()
    except OodEdgeError:
        return None


def calibrate_images(
    bundle: Bundle, images: list[ScannedImage], options: CalibrationOptions
) -> Calibration:
    """Calibrate on images that are known to be held out."""
    earlier = _earlier_calibration(bundle)
    policy = policy_for(bundle, options, earlier.policy if earlier else None)
    chosen = next(candidate_backends(options.backend))
    images = model_inputs(images, bundle.model)
    listing = _list_images(images, policy)
    records = {}
    if earlier and earlier.images.fingerprint == listing.fingerprint:
        # What other backends made of these very images still holds.
        records = {(record.graph, record.backend): record for record in earlier.records}

    def record_on(backend: Backend, graph: Graph) -> None:
        records[graph.file, backend.name] = make_record(bundle, graph, backend, images, policy)

    for graph in bundle.manifest.graphs:
        if graph in bundle.graphs_for(chosen.target):
            try:
                record_on(chosen, graph)
            except BackendError as error:
                if options.backend != "auto" or chosen.name == "cpu":
                    raise
                log.warning("Not calibrating %s on %s: %s", graph.file, chosen.name, error)
        if all(file != graph.file for file, _ in records):
            try:
                record_on(open_backend("cpu"), graph)
            except BackendError as error:
                log.warning("%s stays uncalibrated: %s", graph.file, error)
    if not records:
        raise BackendError(f"No graph of {bundle.path} could be calibrated. Run `ood-edge doctor`.")
    return _store(bundle, policy, listing, list(records.values()), earlier)


def _list_images(images: list[ScannedImage], policy: Policy) -> CalibrationImages:
    numbers: dict[str, int] = {}
    groups = [numbers.setdefault(image.group, len(numbers)) for image in images]
    labels = [image.sample.label for image in images]
    # Bundles get passed around, so they name images by their last folders only.
    paths = [os.path.abspath(image.sample.path) for image in images]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [os.fsencode(os.path.relpath(path, root)).decode(errors="replace") for path in paths]
    contents = [(image.hashes[0], image.sample.label, image.sample.boxes) for image in images]
    fingerprint = short_hash(
        [contents, groups, policy.min_confidence, policy.classify, policy.classifier_score]
    )
    classes = list(class_counts(image.sample for image in images))
    return CalibrationImages(fingerprint, names, labels, groups, classes, fixed_sizes(images))


def _store(
    bundle: Bundle,
    policy: Policy,
    images: CalibrationImages,
    records: list[Record],
    earlier: Calibration | None,
) -> Calibration:
    rates = policy.review_rate, policy.confidence
    records = [
        replace(one, threshold=find_threshold(one.scores[policy.score], images.groups, *rates))
        for one in records
    ]
    scoring_changed = False
    if earlier:
        scoring_changed = earlier.scoring_changed or earlier.policy.scoring != policy.scoring
        for name, before in asdict(earlier.policy).items():
            if before != (after := getattr(policy, name)):
                log.info("--%s changes from %s to %s.", name.replace("_", "-"), before, after)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    calibration = Calibration(bundle.manifest.id, now, policy, images, records, scoring_changed)
    bundle.calibration_file.parent.mkdir(exist_ok=True)
    write_document(bundle.calibration_file, calibration, indent=None)
    return bundle.calibration()
