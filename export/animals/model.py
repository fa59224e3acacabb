"""The whole trained model of animals."""

import msgspec
import torch
from torch import Tensor, nn

from ood_edge.export.animals.backbones import CropTrunk, FrameTrunk
from ood_edge.export.animals.finder import Finder
from ood_edge.export.animals.species import Species
from ood_edge.export.training.pretrained import Architecture


class AnimalArchitecture(msgspec.Struct, frozen=True):
    frames: Architecture
    crops: Architecture
    folds: int


class AnimalModel(nn.Module):
    def __init__(self, frames: FrameTrunk, finder: Finder, crops: CropTrunk, species: Species):
        super().__init__()
        self.frames, self.finder, self.crops, self.species = frames, finder, crops, species
        self.known_images: Tensor = nn.Buffer(torch.zeros(0, 3, dtype=torch.long))
        """The runtime's `KNOWN_IMAGES`."""
        self.own_finder: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.uint8))
        """The bytes of the user's ONNX detector, if they gave one."""

    @classmethod
    def blank(cls, architecture: AnimalArchitecture, class_count: int) -> "AnimalModel":
        frames, crops = FrameTrunk(architecture.frames), CropTrunk(architecture.crops)
        finder = Finder(frames, architecture.folds, class_count)
        return cls(
            frames, finder, crops, Species(architecture.folds, class_count, crops.vit.embed_dim)
        )
