"""`train detector`: from boxed images to a checkpoint."""

from pathlib import Path

import torch

from ood_edge.calibrate.box_metrics import Truth
from ood_edge.calibrate.data.formats import read_boxed
from ood_edge.calibrate.data.samples import (
    Box,
    Data,
    Sample,
    Use,
    class_counts,
    data_name,
    data_paths,
    label_key,
    without_classes,
)
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.detector.design import Design, fit_geometry
from ood_edge.export.detector.exporting import pack_truths, require_exportable
from ood_edge.export.detector.model import Detector
from ood_edge.export.detector.options import DEFAULT_BACKBONE, PAPER_BACKBONE, DetectorOptions
from ood_edge.export.detector.pyramid import load_backbone
from ood_edge.export.detector.scores import FOOD_ID, FUSED_MEMBERS, SCORE_NAMES
from ood_edge.export.detector.stages import MAX_STATISTICS_FRAMES, Frames, fit_scores
from ood_edge.export.detector.tuning import train_detection
from ood_edge.export.training import data as preparing
from ood_edge.export.training.loop import pick_device
from ood_edge.export.training.pretrained import Pretrained
from ood_edge.export.training.workspace import workspace
from ood_edge.runtime.bundle.manifest import DetectorFacts, ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, require_new_folder, require_outside

_USELESS_MAP = 0.1


def train_detector(
    data: Data, output: StrPath, options: DetectorOptions | None = None
) -> Checkpoint:
    """Train on `data` and write a checkpoint folder. After an interruption, call it again."""
    options = options or DetectorOptions()
    require_outside(Path(output), data_paths(data))
    require_new_folder(Path(output))
    images, left_out = read_open_set(data, "train", options)
    return train_on(images, left_out, data_name(data), Path(output), options)


def read_open_set(
    data: Data, use: Use, options: DetectorOptions
) -> tuple[list[ScannedImage], list[str]]:
    """The frames that show known classes only, and the names of the other classes."""
    name = data_name(data)
    samples = _without_masked_boxes(read_boxed(data, use), options, name)
    present = list(class_counts(samples))
    if not present:
        raise OodEdgeError(f"{name} has no boxes. Label some, or use `train classifier`.")
    known = {label_key(label): label for label in options.known or present}
    left_out = [label for label in present if label_key(label) not in known]
    samples = without_classes(samples, left_out, name)
    if lacking := known.keys() - set(map(label_key, class_counts(samples))):
        raise OodEdgeError(
            f"--known names {', '.join(sorted(known[key] for key in lacking))}, but {name} has no "
            f"frame that shows it among known classes only. Choose from: {', '.join(present[:50])}."
        )
    return scan(samples), left_out


def _without_masked_boxes(
    samples: list[Sample], options: DetectorOptions, name: str
) -> list[Sample]:
    """Frames with a box wholly under a mask would teach the detector to box plain grey."""

    def is_masked(box: Box) -> bool:
        left, top, right, bottom = box.xyxy
        return any(
            a <= left and b <= top and right <= c and bottom <= d
            for a, b, c, d in options.ignore_regions
        )

    kept = [sample for sample in samples if not any(map(is_masked, sample.boxes))]
    if lost := len(samples) - len(kept):
        log.info("%s: left out %d frames with a box inside an --ignore-region.", name, lost)
    return kept


def train_on(
    images: list[ScannedImage],
    left_out: list[str],
    name: str,
    output: Path,
    options: DetectorOptions,
) -> Checkpoint:
    """`train_detector` for scanned images; `name` stands for them in messages."""
    classes = list(class_counts(image.sample for image in images))
    train, validation = preparing.set_validation_aside(images, classes, name, options.seed)
    preparing.require_boxes(classes, train, validation, name)
    device = pick_device(options.device)
    model = _create(train, len(classes), options)
    design = model.design
    preprocessing = preparing.make_preprocessing(design.size_px, images, options)
    log.info(
        "Training %s on %d frames with %d classes, on %s, at %d pixels with strides %s. Validating "
        "on %d frames in %d groups.",
        *(design.arch, len(train), len(classes), device, design.size_px, design.strides_px),
        *(len(validation), count_groups(validation)),
    )
    job = preparing.job_id(images, options)
    with workspace(output, job) as work:
        everything = _frames(train, classes)
        train_detection(
            model.to(device), everything.samples, everything.truths, preprocessing, options, work
        )
        sample = _frames(preparing.at_most(train, MAX_STATISTICS_FRAMES), classes)
        choices = fit_scores(
            model, sample, _frames(validation, classes), preprocessing, options, work
        )
        paper_score = FOOD_ID if len(classes) > 1 else "flow_likelihood"
        card = ModelCard(
            kind="detector",
            backbone=Path(options.backbone_name).name,
            classes=classes,
            preprocessing=preprocessing,
            scores=SCORE_NAMES,
            default_score=paper_score if options.is_paper else choices.score,
            unusable_scores=options.unusable_scores(len(classes)),
            training=preparing.record_training(
                options,
                design.arch,
                train,
                validation,
                choices.map50,
                choices.aurocs,
                FUSED_MEMBERS,
            ),
            detector=DetectorFacts(
                design.arch,
                design.strides_px,
                design.max_boxes,
                choices.min_confidence,
                left_out,
                background_frames=sum(not image.sample.boxes for image in train),
            ),
        )
        kept, arrays = preparing.keep_samples(train, validation, preprocessing)
        truths = pack_truths(_frames(kept, classes).truths)
        checkpoint = Checkpoint(card, design, job, model.eval(), validation_labels=truths, **arrays)
        checkpoint.save(output)
    log.info(
        "Validation mAP50 %.3f. Confidence cut-off %g. Deciding score: %s.",
        *(choices.map50, choices.min_confidence, card.default_score),
    )
    if choices.map50 < _USELESS_MAP:
        log.warning("This detector finds almost nothing. Add frames, or raise --epochs.")
    return checkpoint


def _create(train: list[ScannedImage], class_count: int, options: DetectorOptions) -> Detector:
    source = Pretrained.find(options.backbone_name, options.weights, "*res*")
    design = Design(
        name=source.name.split(".")[0],
        arguments=source.arguments,
        mean=list(source.facts["mean"]),
        std=list(source.facts["std"]),
        arch=options.arch,
        **fit_geometry(train, options.image_size),
        **options.head_shape,
    )
    backbone = load_backbone(source)
    torch.manual_seed(options.seed)
    model = Detector(design, class_count, backbone)
    model.pyramid.freeze_to(options.frozen_stride)
    if design.name not in (name.split(".")[0] for name in (DEFAULT_BACKBONE, PAPER_BACKBONE)):
        require_exportable(model)
    return model


def _frames(images: list[ScannedImage], classes: list[str]) -> Frames:
    truths = [Truth.of(image.sample, classes) for image in images]
    return Frames([i.sample for i in images], truths, [i.group for i in images])
