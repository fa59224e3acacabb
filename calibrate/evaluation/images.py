"""Reading the images that `evaluate` is given, and saying why they may be no fair test."""

import os
from collections.abc import Sized

import numpy as np

from ood_edge.calibrate.data.formats import has_boxes, read_boxed, read_for_crops, read_samples
from ood_edge.calibrate.data.samples import Sample, list_some, unify_labels
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.calibrate.procedure import model_inputs, read_known
from ood_edge.runtime.bundle.calibration import Calibration, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


def read_trial_images(
    bundle: Bundle, data: StrPath, unknown: StrPath | None
) -> tuple[list[ScannedImage], list[str], list[str]]:
    """The model's inputs; whether each holds `known` things, `unknown` ones or `both`; cautions."""
    card, classes = bundle.model, set(bundle.model.classes)
    boxed = card.detector is not None or (card.crops and has_boxes(data))
    first = _read_boxes(data, card) if boxed else read_known(data, card)
    second = [] if unknown is None else _read_unknown(unknown, card)
    labelled, strange = (model_inputs(scan(samples), card) for samples in (first, second))
    seen = bundle.seen_hashes()
    if reused := [i.sample.path for i in labelled + strange if not seen.isdisjoint(i.hashes)]:
        raise OodEdgeError(
            f"{len(reused)} of these images were used in training, so they would flatter the "
            f"model. Evaluate on held-out images:\n{list_some(reused)}"
        )
    kinds = [_holds(image.sample, classes) for image in labelled]
    if not card.detector and "known" not in kinds:
        raise _no_boxes(data, "of the model's classes", card)
    if unknown is not None and strange[0].sample.crop:
        strange = _unknown_crops(strange, unknown, card)
    cautions = _cautions(labelled, strange, classes)
    return labelled + strange, kinds + ["unknown"] * len(strange), cautions


def spot_calibration_images(
    images: list[ScannedImage], scores: np.ndarray, calibration: Calibration, record: Record
) -> list[str]:
    """A caution for images with both the name and the very score of a calibration image."""
    names = map(os.path.basename, calibration.images.names)
    stored = set(zip(names, record.scores[calibration.policy.score], strict=True))
    names = map(os.path.basename, (image.sample.path for image in images))
    count = sum(pair in stored for pair in zip(names, scores.tolist(), strict=True))
    caution = (
        f"{count:,} of the images set the threshold in calibration, so their review rate is no "
        "test of the promise. Evaluate on other images."
    )
    return [caution] if count else []


def _read_boxes(data: StrPath, card: ModelCard) -> list[Sample]:
    return (read_boxed if card.detector else read_for_crops)(data, "evaluate", card.classes)


def _read_unknown(data: StrPath, card: ModelCard) -> list[Sample]:
    if (card.detector or card.crops) and has_boxes(data):
        return _read_boxes(data, card)
    return unify_labels(read_samples(data, labelled=False), card.classes)


def _unknown_crops(crops: list[ScannedImage], data: StrPath, card: ModelCard) -> list[ScannedImage]:
    kept = [crop for crop in crops if crop.sample.label not in card.classes]
    if not kept:
        raise _no_boxes(data, "of other classes than the model's", card)
    if len(kept) < len(crops):
        log.info("%s: left out %d boxes of known classes.", data, len(crops) - len(kept))
    return kept


def _no_boxes(data: StrPath, which: str, card: ModelCard) -> OodEdgeError:
    return OodEdgeError(
        f"{data} has no boxes {which} ({', '.join(card.classes[:20])}). Give known objects as "
        "DATA, and others as --unknown."
    )


def _holds(sample: Sample, classes: set[str]) -> str:
    unknown = [label not in classes for label in sample.labels]
    return "known" if not any(unknown) else "unknown" if all(unknown) else "both"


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
