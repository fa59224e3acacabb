"""Labelled frames, searched by the finder: where training and its trial both start."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.animals.backbones import CropTrunk, FrameTrunk, load_trunk
from ood_edge.export.animals.finder import Finder
from ood_edge.export.animals.folds import Folds
from ood_edge.export.animals.looking import Animal, describe_crops
from ood_edge.export.animals.options import AnimalOptions
from ood_edge.export.animals.species import Described, Merit, Species, fit_species
from ood_edge.export.training.pretrained import Architecture
from ood_edge.runtime.media.images import Preprocessing


def new_finder(
    options: AnimalOptions, folds: int, class_count: int
) -> tuple[FrameTrunk, Architecture, Finder]:
    trunk, architecture = load_trunk(FrameTrunk, options.finder_source, options.finder_grid)
    finder = Finder(trunk, folds, class_count).eval().requires_grad_(False)
    finder.head.load_state_dict(load_file(options.finder_head))
    return trunk, architecture, finder


def frame_weights(images: list[ScannedImage]) -> Tensor:
    """A long visit counts for more than a short one, but not in proportion."""
    sizes = Counter(image.group for image in images)
    return torch.tensor([sizes[image.group] ** -0.5 for image in images])


@dataclass(frozen=True)
class Survey:
    """The animals to learn the species from."""

    animals: list[Animal]
    classes: list[str]
    folds: Folds
    preprocessing: Preprocessing

    def fit_crops(self, trunk: CropTrunk, work: Path | None) -> tuple[Species, Merit]:
        return self.fit(describe_crops(trunk, self.animals, self.preprocessing, work))

    def fit(self, features: Tensor) -> tuple[Species, Merit]:
        """A doubtful find counts for little: its crop may show only leaves."""
        images = [animal.image for animal in self.animals]
        numbers = {name: number for number, name in enumerate(self.classes)}
        labels = torch.tensor([numbers[image.sample.label] for image in images])
        presence = torch.tensor([max(0.01, animal.find.confidence) for animal in self.animals])
        weights, folds = presence * frame_weights(images), self.folds.numbers(images)
        described = Described(features, labels, weights, folds, presence)
        return fit_species(described, self.folds.count, len(self.classes))
