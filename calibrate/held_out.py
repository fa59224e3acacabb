"""Reading the images that a trained model is calibrated or tested on, as its kind takes them."""

from ood_edge.calibrate.data.formats import (
    has_boxes,
    is_split,
    read_boxed,
    read_for_crops,
    read_samples,
)
from ood_edge.calibrate.data.samples import (
    Sample,
    Use,
    class_counts,
    list_some,
    unify_labels,
    without_classes,
)
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, scan
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.calibrate.thresholds import require_groups
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import EMPTY, names_empty
from ood_edge.runtime.storage import StrPath


def with_empty(labels: list[str], card: ModelCard) -> list[str]:
    """A model of animals says `empty` whether or not it was taught such a class."""
    return [*labels, EMPTY] if card.animals and not any(map(names_empty, labels)) else labels


def read_known(data: StrPath, card: ModelCard, behind: ModelCard | None = None) -> list[Sample]:
    """The samples of `data`, all of which must belong to the model's classes.

    With a classifier `behind` the model, boxes may carry either one's names: `deer`, or `animal`.
    """
    classes, roi = with_empty(card.classes, card), card.preprocessing.roi
    if behind:
        classes = list(dict.fromkeys(behind.classes + classes))
        samples = read_boxed(data, "calibrate", classes, roi)
    elif card.detector:
        samples = read_boxed(data, "calibrate", classes, roi)
        samples = without_classes(samples, card.detector.left_out_classes, str(data))
    elif card.crops and has_boxes(data):
        samples = read_for_crops(data, "calibrate", classes, roi)
    else:
        samples = unify_labels(read_samples(data, "calibrate"), classes)
    return _only_known(_fit_to_calibrate(samples, classes, data), classes, data)


def _fit_to_calibrate(samples: list[Sample], classes: list[str], data: StrPath) -> list[Sample]:
    """An export of `review` also has the frames that doubt chose, and may have new classes."""
    if not any(sample.audited for sample in samples):
        return samples
    fair, known = _without_doubted(samples, data), set(classes)
    kept = [sample for sample in fair if not sample.audited or known.issuperset(sample.labels)]
    if len(kept) < len(fair):
        new = [name for name in class_counts(fair) if name not in known]
        log.warning(
            "%s: left out %d of %d fair frames, which show classes that the model does not know: "
            "%s. Nothing is promised for those. Give the file to `build` to teach them.",
            data,
            len(fair) - len(kept),
            len(fair),
            ", ".join(new[:20]),
        )
    if not kept:
        raise OodEdgeError(f"{data} has no fair frame of a known class. Audit more events.")
    return kept


def _without_doubted(samples: list[Sample], data: StrPath) -> list[Sample]:
    """Where there are audited frames, those that doubt chose would spoil a fair sample."""
    doubted = sum(sample.reviewed for sample in samples)
    if not doubted or not any(sample.audited for sample in samples):
        return samples
    log.info("%s: left out %d frames that a model's doubt chose.", data, doubted)
    return [sample for sample in samples if not sample.reviewed]


def read_test(data: StrPath, card: ModelCard, classes: list[str]) -> list[Sample]:
    """Like `read_known`, but with other classes too, where they are expected.

    That is among boxes, in a test split or an audit, and for a model of one class. Elsewhere,
    another class is more likely a slip of the pen.
    """
    if card.detector or (card.crops and has_boxes(data)):
        return _without_doubted(_read_boxes(data, "evaluate", card, classes), data)
    samples = _without_doubted(unify_labels(read_samples(data, "evaluate"), classes), data)
    if len(classes) > 1 and not is_split(data) and not any(s.audited for s in samples):
        return _only_known(samples, classes, data)
    found = class_counts(samples)
    strangers = ", ".join([name for name in found if name not in classes][:20])
    if found.keys().isdisjoint(classes):
        raise OodEdgeError(
            f"{data} has only classes that the model was not trained on: {strangers}. Add known "
            f"images, named as in training ({', '.join(classes[:20])}), or give it as --unknown."
        )
    if strangers:
        log.info("%s: the model was not trained on %s, so they are unknown.", data, strangers)
    return samples


def read_unknown(
    data: StrPath, card: ModelCard, classes: list[str], use: Use = "calibrate"
) -> list[Sample]:
    """These need no labels."""
    if (card.detector or card.crops) and has_boxes(data):
        return _read_boxes(data, use, card, classes)
    return unify_labels(read_samples(data, use, labelled=False), classes)


def _read_boxes(data: StrPath, use: Use, card: ModelCard, classes: list[str]) -> list[Sample]:
    read = read_boxed if card.detector else read_for_crops
    return read(data, use, classes, card.preprocessing.roi)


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


def scan_held_out(
    samples: list[Sample], name: str, seen: set[int], policy: Policy
) -> list[ScannedImage]:
    if reviewed := [sample.path for sample in samples if sample.reviewed]:
        raise OodEdgeError(
            f"{len(reviewed)} of the images in {name} were labelled in review. A model chose them "
            "for being odd, so they would set the threshold too high. Train on them, and "
            "calibrate on images that were picked at random, as by `ood-edge audit`:\n"
            f"{list_some(reviewed)}"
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
