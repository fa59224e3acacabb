"""`build`: split by group, train, export and calibrate."""

import random
from dataclasses import replace
from pathlib import Path

from ood_edge.calibrate.data.formats.coco_writer import write_coco
from ood_edge.calibrate.data.samples import Data, data_paths
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import (
    count_groups,
    fair_images,
)
from ood_edge.calibrate.policy import CalibrationOptions, require_usable
from ood_edge.calibrate.setting_aside import set_aside
from ood_edge.calibrate.thresholds import groups_needed, require_groups
from ood_edge.calibrate.workload import groups_advised
from ood_edge.export.bundling import ExportOptions, write_bundle
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.kinds import kind_for, kind_of, settle_options
from ood_edge.export.protocol import Kind
from ood_edge.export.train import train_on
from ood_edge.export.training.job import job_id
from ood_edge.export.training.options import Options
from ood_edge.runtime.backends import candidate_backends
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import BoxFiles, open_boxes
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.storage import StrPath, require_new_folder, require_outside

CALIBRATION_SHARE = 0.25
MAX_CALIBRATION_IMAGES = 3000
LEFT_OUT_GROUPS = 400
"""Enough to fix a 5% rate to within about a point."""
LEFT_OUT_ANIMALS = 150
HELD_OUT = "held-out.json"


def build(
    data: Data,
    output: StrPath,
    training: Options | None = None,
    exporting: ExportOptions | None = None,
    calibration: CalibrationOptions | None = None,
    *,
    boxes: BoxFiles | None = None,
) -> Bundle:
    """Make a calibrated bundle from labelled images. After an interruption, call it again.

    The type of `training` says which kind of model to make; without it, the labels do.
    `OUTPUT.checkpoint` keeps the trained model, and a list of the calibration images.
    """
    training = training or kind_for(data, {}).options_type()
    kind = kind_of(training)
    calibration = calibration or CalibrationOptions()
    calibration.require_kind(kind.name)
    bundle = Path(output)
    require_outside(bundle, data_paths(data))
    require_new_folder(bundle)
    if calibration.backend != "auto":
        next(candidate_backends(calibration.backend))
    boxes = open_boxes(boxes)
    dataset = kind.read(data, "build", training).with_finds(boxes)
    training = settle_options(training, dataset, calibration.score)
    kind = kind_of(training)
    if kind.name == "good_parts":
        calibration.require_no_label_promises()
    if calibration.score:
        classes = dataset.classes
        require_usable(
            calibration.score, training.score_names(classes), training.unusable_scores(len(classes))
        )
    how = dataset.name, training.seed, calibration
    if kind.can_leave_out:
        rest, held_out = dataset.images, _calibrate_on_training(kind, dataset.images, *how)
    else:
        rest, held_out = _set_calibration_aside(dataset.images, *how)
    # Frames were split, not crops, so that a detector from the same data holds out the same.
    usable = count_groups(kind.examples(held_out, training))
    what = f"The part of {dataset.name} that is kept for calibration and has boxes"
    require_groups(usable, *calibration.first_rates, what)
    folder = bundle.parent / f"{bundle.resolve().name}.checkpoint"
    if folder.exists():
        checkpoint = Checkpoint.load(folder)
        if checkpoint.job != job_id(rest, training):
            raise OodEdgeError(
                f"{folder} holds a model trained with other data or options, and is never "
                "overwritten. Choose another output, or delete it."
            )
        log.info("Using the model already trained in %s.", folder)
    else:
        checkpoint = train_on(replace(dataset, images=rest), folder, training)
    write_coco(folder / HELD_OUT, [(image.portable_sample, image.size_wh) for image in held_out])
    log.info("The trained model is in %s; %s there lists the calibration images.", folder, HELD_OUT)
    return write_bundle(checkpoint, bundle, exporting or ExportOptions(), held_out, calibration)


def _set_calibration_aside(
    images: list[ScannedImage], name: str, seed: int, options: CalibrationOptions
) -> tuple[list[ScannedImage], list[ScannedImage]]:
    rates = options.first_rates
    fair = fair_images(images)
    biased = len(images) - len(fair)
    share = min(CALIBRATION_SHARE, MAX_CALIBRATION_IMAGES / max(1, len(fair)))
    # Few groups cost power, so take up to a third of them to reach the advised number.
    wanted = max(groups_needed(*rates), min(groups_advised(*rates), count_groups(fair) // 3))
    rest, held_out = set_aside(images, share, wanted, seed, options)
    aside = " besides those from review" if biased else ""
    what = f"{name} has {count_groups(fair)} groups{aside}, and can spare at most half. That part"
    require_groups(count_groups(held_out), *rates, what)
    if biased:
        log.info("%d images from review will train, and stay out of calibration.", biased)
    log.info(
        "Keeping %d images in %d groups for calibration.", len(held_out), count_groups(held_out)
    )
    return rest, held_out


def _calibrate_on_training(
    kind: Kind, images: list[ScannedImage], name: str, seed: int, options: CalibrationOptions
) -> list[ScannedImage]:
    """Every image trains. Those that also calibrate are each left out while they are scored."""
    fair_groups = {image.group for image in fair_images(images)}
    fair = [image for image in kind.calibrating(images, seed) if image.group in fair_groups]
    groups = sorted({image.group for image in fair})
    require_groups(len(groups), *options.first_rates, name)
    wanted = max(LEFT_OUT_GROUPS, groups_advised(*options.first_rates))
    # Where most frames are empty, it takes more of them to draw enough animals.
    occupied = {image.group for image in fair if not names_empty(image.sample.label)}
    for_animals = LEFT_OUT_ANIMALS * len(groups) // max(1, len(occupied))
    count = min(len(groups), max(wanted, min(for_animals, MAX_CALIBRATION_IMAGES)))
    chosen = set(random.Random(seed).sample(groups, count))
    log.info("%d groups will also calibrate, each scored as if it had not been learnt.", count)
    return [image for image in fair if image.group in chosen]
