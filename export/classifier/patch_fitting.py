"""Whether a classifier gets the patch score, and how it learns its good parts."""

from dataclasses import dataclass

import torch
from msgspec.structs import replace

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import count_groups, fair_images
from ood_edge.export.classifier.encoding import EncodedImages, Examples
from ood_edge.export.classifier.finetuning import ClassifierJob
from ood_edge.export.classifier.model import Classifier
from ood_edge.export.classifier.patch_score import PatchScore, TrunkWithEye
from ood_edge.export.classifier.vit import VitArchitecture
from ood_edge.export.patches import learning
from ood_edge.export.patches.eyes import ConvEye, load_conv_eye
from ood_edge.export.patches.judging import CONV_STRIDES_PX
from ood_edge.export.patches.sights import Sights, fit_grids, structure_sight, texture_sight
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.classifier import FUSED_PATCH, PATCH_SCORES
from ood_edge.runtime.progress import log

LEAST_GROUPS = 5
"""The scale is set by leaving each group out, and fewer would not show how good parts vary."""

_LARGEST_SIZE_PX = 1024


@dataclass(frozen=True)
class PatchPlan:
    good_classes: list[str]
    images: list[ScannedImage]
    """In learning order."""
    eye: ConvEye
    sights: Sights


def plan_patches(
    job: ClassifierJob, architecture: VitArchitecture, grid: tuple[int, int], width: int
) -> PatchPlan | None:
    """None if the model goes without the patch score. `grid` and `width` are the ViT's."""
    options, classes = job.options, job.options.good_classes_among(job.classes)
    if not classes or len(job.classes) == 1:
        return None
    names = ", ".join(classes)
    images = [image for image in job.train if image.sample.label in classes]
    if obstacle := options.patch_obstacle or _too_few(images):
        if options.good_class:
            raise OodEdgeError(f"--good-class {names} is refused: {obstacle}.")
        log.warning(f"There is no patch score, so a small flaw may pass as {names}: {obstacle}.")
        return None
    log.info(
        f"The good parts are: {names}. Their patches will be remembered, to find small flaws. "
        "--good-class and --no-good-class change that."
    )
    eye, eye_architecture = load_conv_eye(options.conv_backbone, CONV_STRIDES_PX)
    # Twice the ViT's side, as in the model of good parts.
    size_px = min(_LARGEST_SIZE_PX, 2 * architecture.arguments["img_size"])
    texture_grid, _ = fit_grids(job.view_size_wh(), size_px)
    count = min(len(images), learning.MOST_IMAGES)
    sights = Sights(
        texture_sight(eye_architecture, texture_grid, sum(eye.channels), count),
        structure_sight(architecture, grid, width, count),
    )
    return PatchPlan(classes, learning.in_learning_order(images, options.seed), eye, sights)


def _too_few(images: list[ScannedImage]) -> str:
    groups = count_groups(fair_images(images))
    if groups >= LEAST_GROUPS:
        return ""
    return (
        f"training has {groups} groups of good parts besides those from review, and needs "
        f"{LEAST_GROUPS}. Add images of other good parts"
    )


def add_patch_score(model: Classifier, eye: ConvEye, sights: Sights, good: list[int]) -> PatchScore:
    """It has learnt nothing yet."""
    widths = sum(eye.channels), model.trunk.vit.embed_dim
    model.eye, model.patch_score = eye, PatchScore(sights, widths, good)
    return model.patch_score


@torch.no_grad()
def learn_patches(
    job: ClassifierJob,
    plan: PatchPlan,
    model: Classifier,
    encoded: EncodedImages,
    validation: Examples,
) -> None:
    """Gives `model` its patch score. Validation images stay out of the memory, to check graphs."""
    good = [job.classes.index(name) for name in plan.good_classes]
    score = add_patch_score(model, plan.eye, plan.sights, good)
    model.to(job.device).eval()
    see, seed = TrunkWithEye(model.trunk, plan.eye).maps, job.options.seed
    learning.learn(see, score.describer, score.judge, plan.images, encoded.preprocessing, seed)
    chunks = (chunk.to(job.device) for chunk in encoded.chunks(validation.rows))
    score.fused_scale.fit(torch.cat([model.heads(*chunk)[1][:, -1:] for chunk in chunks]))


def with_patch_scores(card: ModelCard, good_classes: list[str]) -> ModelCard:
    return replace(
        card,
        good_classes=good_classes,
        scores=[*card.scores, *PATCH_SCORES],
        default_score=FUSED_PATCH,
    )
