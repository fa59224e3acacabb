"""What a calibration remembers of its images."""

import os

from ood_edge.calibrate.data.given_boxes import listed_finds
from ood_edge.calibrate.data.samples import class_counts
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import sites_by_group
from ood_edge.calibrate.frame_sizes import fixed_sizes
from ood_edge.runtime.bundle.calibration import CalibrationImages, Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.storage import short_hash


def list_images(images: list[ScannedImage], policy: Policy, bundle: Bundle) -> CalibrationImages:
    groups = _numbered([image.group for image in images])
    labels = [image.sample.label for image in images]
    # Bundles get passed around, so they name images by their last folders only.
    paths = [os.path.abspath(image.sample.path) for image in images]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [os.fsencode(os.path.relpath(path, root)).decode(errors="replace") for path in paths]
    contents = [(image.hashes[0], image.sample.label, image.sample.boxes) for image in images]
    settings = policy.min_confidence, policy.classify, policy.classifier_score
    fingerprint = short_hash([contents, groups, *settings, *listed_finds(images)])
    sites = sites_by_group(images) if bundle.camera is None else {}
    return CalibrationImages(
        fingerprint,
        names,
        labels,
        groups,
        classes=list(class_counts(image.sample for image in images)),
        sizes_wh=fixed_sizes(images),
        hashes=[image.hashes[1] for image in images],
        sites=_numbered([sites[image.group] for image in images]) if sites else [],
        has_new_sites=bool(sites) and all(_are_new(images, part) for part in bundle.parts),
        has_named_groups=all(image.sample.group is not None for image in images),
    )


def _numbered(names: list[str]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(name, len(numbers)) for name in names]


def _are_new(images: list[ScannedImage], bundle: Bundle) -> bool:
    """Whether each is from a site that the model never learnt from, or forgets to score it."""
    training = bundle.model.training
    learnt = set(training.sites)
    if not learnt:  # Its training images named no sites, so they may be these.
        return False
    forgettable = bundle.seen_hashes() if training.left_out_by == "site" else set()
    return all(short_hash([i.site]) not in learnt or i.is_among(forgettable) for i in images)
