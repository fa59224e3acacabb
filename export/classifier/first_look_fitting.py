"""Whether a classifier gets a first look, and how it is fitted."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import normalize

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.classifier.encoding import EncodedImages, Examples, class_numbers
from ood_edge.export.classifier.finetuning import ClassifierJob
from ood_edge.export.classifier.first_look import (
    BACKBONE,
    STRIDES_PX,
    FirstLook,
    Pooled,
    pooled,
)
from ood_edge.export.classifier.first_look_trial import FOLDS, choose_gate, fit_on_all, try_gates
from ood_edge.export.classifier.score_fitting import Fitted
from ood_edge.export.patches.eyes import ConvEye, load_conv_eye
from ood_edge.export.training.images import load_pixels, samples_of
from ood_edge.export.training.pretrained import Architecture
from ood_edge.export.training.statistics import balanced_subset
from ood_edge.runtime.bundle.first_look import FirstLookFacts
from ood_edge.runtime.bundle.manifest import FUSED
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import log, track

LEAST_GROUPS = 50
MOST_IMAGES = 5000

_BATCH = 16


class Tried(NamedTuple):
    facts: FirstLookFacts
    model: FirstLook | None = None
    architecture: Architecture | None = None


@torch.no_grad()
def try_first_look(job: ClassifierJob, encoded: EncodedImages, fitted: Fitted) -> Tried:
    """`encoded` and `fitted` are the ViT's, which the first look is measured against."""
    images = job.train + job.validation
    examples = _examples(job, images)
    if reason := _reason_not_to(job, fitted, examples):
        return _without(reason)
    try:
        eye, architecture = load_conv_eye(job.options.conv_backbone or BACKBONE, STRIDES_PX)
    except OodEdgeError as error:
        if job.options.conv_backbone:
            raise
        log.warning("The model will have no first look, and so be slower. %s", error)
        return _without(f"{BACKBONE} could not be downloaded")

    first = _pool(eye, [images[row] for row in examples.rows], encoded.preprocessing)
    features = encoded.features(fitted.heads.readout, examples.rows)
    log.info("Trying a first look, which would settle easy frames without the ViT.")
    full = Pooled(features.middle.mean(dim=1), features.final, normalize(features.final))
    trials = try_gates(first, full, examples)
    gate = choose_gate(trials)
    if gate is None:
        log.info("The first look is left out: it settles too few frames, or loses too much.")
        return Tried(FirstLookFacts(None, trials, "it settles too few frames, or loses too much"))
    settled = next(trial.settled for trial in trials if trial.gate == gate)
    log.info("The first look is kept. It settles %.0f%% of the known frames.", 100 * settled)
    model = FirstLook(eye, fit_on_all(first, examples))
    return Tried(FirstLookFacts(gate, trials), model, architecture)


def _without(reason: str) -> Tried:
    return Tried(FirstLookFacts(note=reason))


def _examples(job: ClassifierJob, images: list[ScannedImage]) -> Examples:
    labels = class_numbers(images, job.classes)
    rows = balanced_subset(labels, MOST_IMAGES)
    names, groups = np.unique([images[row].group for row in rows], return_inverse=True)
    shuffled = np.random.default_rng(job.options.seed).permutation(len(names))
    return Examples(rows, labels[rows], shuffled[groups])


def _reason_not_to(job: ClassifierJob, fitted: Fitted, examples: Examples) -> str:
    options, groups = job.options, len(np.unique(examples.groups))
    folds = [examples.labels[examples.groups % FOLDS != fold] for fold in range(FOLDS)]
    if not options.prune:
        return "--no-prune was given"
    if options.recipe == "full" or options.is_paper:
        return "the whole ViT was tuned on the images that would judge it"
    if fitted.choice.score != FUSED:
        return f"it gives only the score `{FUSED}`"
    if groups < LEAST_GROUPS:
        return f"{groups} groups are too few to try it, which takes {LEAST_GROUPS}"
    if any((np.bincount(labels) > 1).sum() < 3 for labels in folds):
        return "it takes three classes of several groups each to hide one as unknown"
    if options.has_own_weights and not options.conv_backbone:
        return "the backbone is a local file, so none is downloaded without --conv-backbone"
    return ""


def _pool(eye: ConvEye, images: list[ScannedImage], preprocessing: Preprocessing) -> Pooled:
    samples, starts = samples_of(images), range(0, len(images), _BATCH)
    batches = ordered_map(lambda i: load_pixels(samples[i : i + _BATCH], preprocessing), starts)
    title = f"Taking a first look, {_BATCH} images at a time"
    parts = [pooled(eye, pixels) for pixels in track(batches, title, len(starts))]
    return Pooled(*map(torch.cat, zip(*parts, strict=True)))
