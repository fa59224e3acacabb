"""`calibrate`: score held-out known images with every graph, and store the thresholds."""

import os
from datetime import datetime, timezone

import msgspec

from ood_edge.calibrate.data.formats import has_boxes, read_boxed, read_for_crops, read_samples
from ood_edge.calibrate.data.samples import (
    Sample,
    class_counts,
    list_some,
    unify_labels,
    without_classes,
)
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, scan
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.calibrate.frame_sizes import fixed_sizes
from ood_edge.calibrate.policy import CalibrationOptions, make_policy, policy_for
from ood_edge.calibrate.records import make_record
from ood_edge.calibrate.thresholds import find_threshold, require_groups
from ood_edge.runtime.backends import candidate_backends, open_backend
from ood_edge.runtime.bundle.calibration import Calibration, CalibrationImages, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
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
    samples = read_for_pair(data, opened) if opened.classifier else read_known(data, opened.model)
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
    policy = msgspec.structs.replace(policy, classifier_score=stored.policy.classifier_score)
    return _store(bundle, policy, stored.images, stored.records, stored)


def _earlier_calibration(bundle: Bundle) -> Calibration | None:
    try:
        return bundle.calibration()
    except OodEdgeError:
        return None


def read_known(data: StrPath, card: ModelCard) -> list[Sample]:
    """The samples of `data`, all of which must belong to the model's classes."""
    classes = card.classes
    if card.detector:
        samples = read_boxed(data, "calibrate", classes)
        samples = without_classes(samples, card.detector.left_out_classes, str(data))
    elif card.crops and has_boxes(data):
        samples = read_for_crops(data, "calibrate", classes)
    else:
        samples = unify_labels(read_samples(data), classes)
    return _only_known(samples, classes, data)


def read_for_pair(data: StrPath, pair: Bundle) -> list[Sample]:
    """Boxes may carry either model's names: `deer`, or just `animal`."""
    assert pair.classifier is not None
    classes = list(dict.fromkeys(pair.classifier.model.classes + pair.model.classes))
    return _only_known(read_boxed(data, "calibrate", classes), classes, data)


def _only_known(samples: list[Sample], classes: list[str], data: StrPath) -> list[Sample]:
    if strangers := sorted(class_counts(samples).keys() - set(classes)):
        if all(sample.reviewed for sample in samples):
            raise OodEdgeError(
                f"{data} was labelled in review, and has new classes: {', '.join(strangers[:20])}. "
                "Such frames are for training: give them to `build`, after the original data."
            )
        raise OodEdgeError(
            f"{data} has classes that the model was not trained on: {', '.join(strangers[:20])}. "
            f"Keep only images of the known classes: {', '.join(classes[:20])}. `evaluate` takes "
            "the others as --unknown."
        )
    return samples


def read_calibration_images(
    data: StrPath, card: ModelCard, seen: set[int], options: CalibrationOptions
) -> list[ScannedImage]:
    """Read `data`, refusing anything that would void the promise."""
    return scan_held_out(read_known(data, card), str(data), seen, make_policy(card, options))


def scan_held_out(
    samples: list[Sample], name: str, seen: set[int], policy: Policy
) -> list[ScannedImage]:
    if reviewed := [sample.path for sample in samples if sample.reviewed]:
        raise OodEdgeError(
            f"{len(reviewed)} of the images in {name} were labelled in review. A model chose them "
            "for being odd, so they would set the threshold too high. Train on them, and "
            f"calibrate on images that were picked at random:\n{list_some(reviewed)}"
        )
    images = scan(samples)
    if reused := [image.sample.path for image in images if image.is_among(seen)]:
        raise OodEdgeError(
            f"{len(reused)} of the images in {name} were used in training, so they would set the "
            "threshold too low. Calibrate on held-out images, from other "
            f"events:\n{list_some(reused)}"
        )
    require_groups(count_groups(images), policy.review_rate, policy.confidence, name)
    return images


def model_inputs(images: list[ScannedImage], card: ModelCard) -> list[ScannedImage]:
    """`images` or, for a classifier of crops, their boxes if they have any."""
    return (crops_of(images) if card.crops else []) or images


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
    on_chosen = {graph.file for graph in bundle.graphs_for(chosen.target)}
    for graph in bundle.manifest.graphs:
        if graph.file in on_chosen:
            try:
                records[graph.file, chosen.name] = make_record(
                    bundle, graph, chosen, images, policy
                )
            except BackendError as error:
                if options.backend != "auto" or chosen.name == "cpu":
                    raise
                log.warning("Not calibrating %s on %s: %s", graph.file, chosen.name, error)
        if all(file != graph.file for file, _ in records):
            try:
                records[graph.file, "cpu"] = make_record(
                    bundle, graph, open_backend("cpu"), images, policy
                )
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
        msgspec.structs.replace(
            r, threshold=find_threshold(r.scores[policy.score], images.groups, *rates)
        )
        for r in records
    ]
    scoring_changed = False
    if earlier:
        scoring_changed = earlier.scoring_changed or earlier.policy.scoring != policy.scoring
        for name, before in msgspec.structs.asdict(earlier.policy).items():
            if before != (after := getattr(policy, name)):
                log.info("--%s changes from %s to %s.", name.replace("_", "-"), before, after)
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    calibration = Calibration(bundle.manifest.id, now, policy, images, records, scoring_changed)
    bundle.calibration_file.parent.mkdir(exist_ok=True)
    write_document(bundle.calibration_file, calibration, indent=None)
    return bundle.calibration()
