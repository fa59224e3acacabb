"""Reading the images that `evaluate` is given, and saying why they may be no fair test."""

import os
from collections.abc import Sized
from typing import NamedTuple

from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.samples import Sample, list_some
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.calibrate.held_out import model_inputs, read_test, read_unknown, with_empty
from ood_edge.runtime.bundle.calibration import Calibration, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.media.regions import region_text
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


class EvaluationImages(NamedTuple):
    """`ScoredSet` describes these fields."""

    images: list[ScannedImage]
    contents: list[str]
    classes: list[str]
    broad_classes: list[str]
    cautions: list[str]


def read_test_images(
    bundle: Bundle,
    policy: Policy,
    data: StrPath,
    unknown: StrPath | None,
    boxes: GivenBoxes | None = None,
) -> EvaluationImages:
    card, labels = bundle.model, with_empty(bundle.labels(policy), bundle.model)
    names = list(dict.fromkeys(labels + card.classes))
    first = with_finds(read_test(data, card, names), boxes, data)
    second = [] if unknown is None else read_unknown(unknown, card, names, "evaluate")
    second = with_finds(second, boxes, unknown)
    # Bad parts that came with DATA must not count twice.
    given = {os.path.abspath(sample.path) for sample in second}
    first = [
        sample
        for sample in first
        if sample.boxes or sample.label in ("", *names) or os.path.abspath(sample.path) not in given
    ]
    labelled, strange = model_inputs(scan(first), card), model_inputs(scan(second), card)

    seen = predictor_type(bundle.kind).unfair_hashes(bundle)
    if reused := [i.sample.path for i in labelled + strange if i.is_among(seen)]:
        raise OodEdgeError(
            f"{len(reused)} of these images were used in training, so they would flatter the "
            f"model. Evaluate on held-out images:\n{list_some(reused)}"
        )
    used = {label for image in labelled for label in image.sample.labels}
    broad = [name for name in names if name in used and name not in labels]
    known = set(names)
    contents = [_holds(image.sample, known) for image in labelled]
    if labelled[0].sample.crop and "known" not in contents:
        raise _no_boxes(data, "of the model's classes", names)
    if unknown is not None and strange[0].sample.crop:
        strange = _unknown_crops(strange, unknown, names)
    cautions = _cautions(labelled, strange, known)
    if (roi := card.preprocessing.roi) and (card.detector or labelled[0].sample.crop):
        cautions.append(
            f"The model sees only the region {region_text(roi)} of each frame. Labelled objects "
            "outside it are not counted, though it would miss them."
        )
    if broad:
        cautions.append(
            f"The classifier has no class {', '.join(broad[:10])}. A box on an object with such a "
            "label counts as right if the detector's name is, whatever the classifier said."
        )
    contents += ["unknown"] * len(strange)
    return EvaluationImages(labelled + strange, contents, labels + broad, broad, cautions)


def spot_calibration_images(
    images: list[ScannedImage], scores: list[float], calibration: Calibration, record: Record
) -> list[str]:
    """A caution for the calibration images, under any name.

    Version 0.1.0 stored no hashes, so there one is known by both its name and its very score.
    """
    hashes = set(calibration.images.hashes)
    names = map(os.path.basename, calibration.images.names)
    stored = set(zip(names, record.scores[calibration.policy.score], strict=True))
    count = sum(
        image.is_among(hashes) or (os.path.basename(image.sample.path), score) in stored
        for image, score in zip(images, scores, strict=True)
    )
    caution = (
        f"{count:,} of the images set the threshold in calibration, so their review rate is no "
        "test of the promise. Evaluate on other images."
    )
    return [caution] if count else []


def spot_catch_samples(images: list[ScannedImage], calibration: Calibration) -> list[str]:
    """A caution for the samples that `calibrate --catch` was bound to catch, under any name."""
    if calibration.policy.catch is None or calibration.unknown is None:
        return []
    samples = set(calibration.unknown.hashes)
    count = sum(image.is_among(samples) for image in images)
    caution = (
        f"{count:,} of the images are the samples that set the threshold with --catch, so catching "
        "them is no test. Evaluate on other samples."
    )
    return [caution] if count else []


def _unknown_crops(
    crops: list[ScannedImage], data: StrPath, classes: list[str]
) -> list[ScannedImage]:
    kept = [crop for crop in crops if crop.sample.label not in classes]
    if not kept:
        raise _no_boxes(data, "of other classes than the model's", classes)
    if len(kept) < len(crops):
        log.info("%s: left out %d boxes of known classes.", data, len(crops) - len(kept))
    return kept


def _no_boxes(data: StrPath, which: str, classes: list[str]) -> OodEdgeError:
    return OodEdgeError(
        f"{data} has no boxes {which} ({', '.join(classes[:20])}). Give known objects as "
        "DATA, and others as --unknown."
    )


def _holds(sample: Sample, classes: set[str]) -> str:
    unknown = [label not in classes for label in sample.labels]
    if not any(unknown):
        return "known"
    return "unknown" if all(unknown) else "both"


def _cautions(
    labelled: list[ScannedImage], strange: list[ScannedImage], classes: set[str]
) -> list[str]:
    first, second = ({(i.hashes[0], i.sample.crop) for i in side} for side in (labelled, strange))
    named = [i for i in strange if i.sample.labels and classes.issuperset(i.sample.labels)]
    uncut = [i for i in strange if labelled[0].sample.crop and not i.sample.crop]
    reviewed = [i for i in labelled + strange if i.sample.reviewed]
    cautions: list[tuple[Sized, str]] = [
        (
            reviewed,
            "were labelled in review. A model picked them for being odd, so they are a biased "
            "sample: known ones look worse than usual, and unknown ones easier to catch. Evaluate "
            "on images that were picked at random.",
        ),
        (first & second, "are in both DATA and --unknown, which spoils the figures."),
        (
            named,
            "in --unknown are labelled with classes that the model knows. They count as unknown "
            "all the same.",
        ),
        (
            uncut,
            "in --unknown have no boxes, so each is scored whole. Unless they are already cut "
            "out, they are easier to catch than crops.",
        ),
    ]
    return [f"{len(images):,} of the images {text}" for images, text in cautions if images]
