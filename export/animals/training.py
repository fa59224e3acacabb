"""The stages of training a model of animals, in order."""

from dataclasses import replace
from typing import NamedTuple

import torch

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.animals.backbones import CropTrunk, FrameTrunk, load_crop_trunk
from ood_edge.export.animals.finder import Finder
from ood_edge.export.animals.folds import Folds, thinned
from ood_edge.export.animals.looking import Animal, main_animals, search_frames
from ood_edge.export.animals.options import CROP_PX, LARGER_BACKBONE, AnimalOptions
from ood_edge.export.animals.refining import refine
from ood_edge.export.animals.species import Merit, Species
from ood_edge.export.animals.survey import Survey, frame_weights
from ood_edge.export.own_finder import TRIAL_FRAMES, PreparedFinder, prepare_finder
from ood_edge.export.training.images import at_most, samples_of
from ood_edge.export.training.job import Job
from ood_edge.export.training.pretrained import Architecture, Pretrained
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.images import Preprocessing, read_file
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import log, track
from ood_edge.runtime.results.categories import names_empty

AnimalJob = Job[AnimalOptions]

_GOOD_ENOUGH = 0.95
"""Past this merit, a larger backbone has too little to gain to be worth its time."""


class Naming(NamedTuple):
    backbone: str
    trunk: CropTrunk
    architecture: Architecture
    species: Species
    merit: Merit


def with_own_finds(
    file: str, images: list[ScannedImage], preprocessing: Preprocessing
) -> tuple[PreparedFinder, list[ScannedImage]]:
    shown = thinned([image for image in images if not names_empty(image.sample.label)], 1)
    originals = [read_file(image.sample.path) for image in at_most(shown, TRIAL_FRAMES)]
    prepared = prepare_finder(file, originals, preprocessing)
    with prepared.open(preprocessing) as finder:

        def with_finds(image: ScannedImage) -> ScannedImage:
            sample = image.sample
            try:
                finds = (
                    finder.find(read_file(sample.path)) if sample.finds is None else sample.finds
                )
            except ImageError as error:
                raise OodEdgeError(f"{sample.path}: {error}.") from error
            return replace(image, sample=replace(sample, finds=finds))

        return prepared, list(
            track(ordered_map(with_finds, images), "Running --finder", len(images))
        )


def fit_finder(
    job: AnimalJob, trunk: FrameTrunk, finder: Finder, folds: Folds, preprocessing: Preprocessing
) -> list[Animal]:
    """Returns the animals, each as a finder that never saw its frame would find it."""
    images = job.train
    found, scenes = search_frames(trunk, finder, images, preprocessing, job.work / "frames")
    weights, numbers = frame_weights(images), folds.numbers(images)
    labels = torch.tensor([job.classes.index(image.sample.label) for image in images])
    finder.fit_scenes(scenes, labels, weights, numbers)
    refined = refine(found, samples_of(images), weights, numbers, folds.count, preprocessing.roi)
    if refined is not None:
        log.info("Refined the finder on your frames: cross-validation shows that this helps.")
        finder.refinement = refined
    logits = [
        finder.refinement(own[None], features[None].float())[0, fold]
        for own, features, fold in zip(found.logits, found.features, numbers, strict=True)
    ]
    animals = main_animals(images, torch.stack(logits).sigmoid(), found.boxes, preprocessing)
    if len({folds.of_group[animal.image.group] for animal in animals}) < 2:
        raise OodEdgeError(
            f"{job.dataset.name} shows an animal in too few separate visits to learn from. Add "
            "more, or build with --no-finder."
        )
    return animals


def fit_naming(job: AnimalJob, survey: Survey) -> Naming:
    """With the user's backbone, or else the one that does better on animals that were left out."""
    options = job.options

    def fitted(source: Pretrained) -> Naming:
        trunk, architecture = load_crop_trunk(source, options.image_size or CROP_PX)
        species, merit = survey.fit_crops(trunk.to(job.device), job.work / source.name)
        log.info(
            f"{source.name} names {merit.accuracy:.0%} of animals right, with each "
            f"{survey.folds.by} left out (AUROC {100 * merit.auroc:.0f})."
        )
        return Naming(source.name, trunk, architecture, species, merit)

    first = fitted(options.crop_source)
    if options.backbone or options.weights or first.merit.mean >= _GOOD_ENOUGH:
        return first
    larger = fitted(Pretrained.find(LARGER_BACKBONE, None, ""))
    return larger if larger.merit.mean > first.merit.mean else first
