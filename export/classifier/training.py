"""`train classifier`: from labelled images to a checkpoint."""

from pathlib import Path

import numpy as np

from ood_edge.calibrate.data.formats import read_for_crops, read_samples
from ood_edge.calibrate.data.samples import Data, Use, class_counts, data_name, data_paths
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, scan
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier.backbone import load_backbone, not_a_plain_vit
from ood_edge.export.classifier.network import Trunk, splits_faithfully
from ood_edge.export.classifier.optimiser import Optimiser
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.classifier.stages import Part, run_stages
from ood_edge.export.classifier.tuning import Tuner
from ood_edge.export.training import data as preparing
from ood_edge.export.training.loop import pick_device
from ood_edge.export.training.workspace import workspace
from ood_edge.runtime.bundle.manifest import CAE, ModelCard
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, require_new_folder, require_outside


def train_classifier(
    data: Data, output: StrPath, options: ClassifierOptions | None = None
) -> Checkpoint:
    """Train on `data` and write a checkpoint folder. After an interruption, call it again."""
    options = options or ClassifierOptions()
    require_outside(Path(output), data_paths(data))
    require_new_folder(Path(output))
    return train_on(read_images(data, "train", options), data_name(data), Path(output), options)


def read_images(data: Data, use: Use, options: ClassifierOptions) -> list[ScannedImage]:
    return scan(read_for_crops(data, use) if options.crops else read_samples(data))


def train_on(
    images: list[ScannedImage], name: str, output: Path, options: ClassifierOptions
) -> Checkpoint:
    """`train_classifier` for scanned images; `name` stands for them in messages."""
    classes = list(class_counts(image.sample for image in images))
    recipe = options.recipe_for(len(classes))
    halves = preparing.set_validation_aside(images, classes, name, options.seed)
    if options.crops:
        preparing.require_boxes(classes, *halves, name)
        halves = crops_of(halves[0]), crops_of(halves[1])
    train, validation = _parts(*halves, classes)
    device = pick_device(options.device)
    vit, architecture = load_backbone(options.backbone_name, options.weights, options.image_size)
    if not splits_faithfully(vit, architecture):
        raise not_a_plain_vit(options.backbone_name)
    preprocessing = preparing.make_preprocessing(
        architecture.arguments["img_size"], images, options
    )
    log.info(
        "Training on %d images of %d classes, on %s (recipe: %s). Validating "
        "on %d images in %d groups.",
        len(train.images),
        len(classes),
        device,
        recipe,
        len(validation.images),
        count_groups(validation.images),
    )
    job = preparing.job_id(images, options)
    with workspace(output, job) as work:
        tuner = Tuner(options, recipe, device, work)
        trunk = Trunk(vit, architecture, keep_patches=len(classes) == 1).to(device)
        model, choice, accuracy = run_stages(tuner, vit, trunk, train, validation, preprocessing)
        optimiser = Optimiser(tuner, model, choice.score, train, validation, preprocessing)
        pruning, model.pruned_heads = optimiser.run(vit, accuracy)
        card = ModelCard(
            kind="classifier",
            backbone=Path(options.backbone_name).name,
            classes=classes,
            preprocessing=preprocessing,
            scores=model.heads.scores.names,
            default_score=CAE if options.is_paper else choice.score,
            unusable_scores=options.unusable_scores(len(classes)),
            training=preparing.record_training(
                options,
                recipe,
                train.images,
                validation.images,
                accuracy,
                choice.aurocs,
                model.heads.scores.fusion.members,
            ),
            crops=options.crops,
            pruning=pruning,
        )
        kept, arrays = preparing.keep_samples(train.images, validation.images, preprocessing)
        labels = np.array([classes.index(image.sample.label) for image in kept])
        checkpoint = Checkpoint(card, architecture, job, model, validation_labels=labels, **arrays)
        checkpoint.save(output)
    log.info("Validation accuracy %.1f%%. Deciding score: %s.", 100 * accuracy, card.default_score)
    return checkpoint


def _parts(
    train: list[ScannedImage], validation: list[ScannedImage], classes: list[str]
) -> tuple[Part, Part]:
    number = {label: index for index, label in enumerate(classes)}
    labels = np.array([number[image.sample.label] for image in train + validation])
    everything = Part(train + validation, labels, np.arange(len(labels)))
    first, second = np.split(everything.rows, [len(train)])
    return everything.take(first), everything.take(second)
