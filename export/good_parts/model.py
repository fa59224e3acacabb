"""The model of good parts, in the pieces that become its two graphs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ood_edge.export.good_parts.architecture import GoodPartsArchitecture, Sight
from ood_edge.export.patches.describing import Projection, structure_rows, texture_rows
from ood_edge.export.patches.eyes import ConvEye, VitEye
from ood_edge.export.patches.memory import MemorySize, PatchMemory
from ood_edge.export.training.statistics import Standardiser, log_sum_exp

CONV_LINKS, VIT_LINKS = ["fine", "coarse"], ["tokens"]
OUTPUTS = ["texture", "structure", "features"]

_SOFTNESS = 1.5
"""In standard deviations. A flaw that only one sight can see must still count in full."""


class Eyes(nn.Module):
    """uint8 pixels [1, height, width, 3] -> the links, in float32."""

    def __init__(self, conv: ConvEye, vit: VitEye) -> None:
        super().__init__()
        self.conv, self.vit = conv, vit

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        image = pixels.to(self.conv.mean.dtype).permute(0, 3, 1, 2)
        fine, coarse = self.conv(image)
        return fine.float(), coarse.float(), self.vit(image).float()


class Describer(nn.Module):
    """The links -> `OUTPUTS`: a row for each patch of each sight, and one for the whole frame."""

    def __init__(self, architecture: GoodPartsArchitecture, eyes: Eyes) -> None:
        super().__init__()
        self.texture = Projection(sum(eyes.conv.channels), architecture.texture.components)
        self.structure = Projection(eyes.vit.vit.embed_dim, architecture.structure.components)

    def forward(self, fine: Tensor, coarse: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        structure = self.structure(structure_rows(tokens))
        features = structure[:, :-1].mean(dim=0, keepdim=True)
        return self.texture(texture_rows(fine, coarse)), structure, features


class Judged(NamedTuple):
    scores: Tensor
    """[1, len(SCORE_NAMES)]"""
    flaw_map: Tensor
    texture_distances: Tensor
    structure_distances: Tensor


class Judge(nn.Module):
    """What the runtime's `pack_question` gives -> `Judged`."""

    def __init__(self, architecture: GoodPartsArchitecture) -> None:
        super().__init__()
        self._sights = architecture.texture, architecture.structure
        self.texture, self.structure = map(_memory, self._sights)
        self.by_sight, self.overall = Standardiser(2), Standardiser(1)

    def forward(self, question: Tensor) -> Judged:
        distances = self.distances(question)
        standard = self.by_sight(self._strangest(distances))
        fused = self.overall(_soft_maximum(standard))
        scores = torch.cat([standard, fused], dim=1)
        return Judged(scores, self._flaw_map(distances, fused), *distances)

    def distances(self, question: Tensor) -> list[Tensor]:
        """For each sight, [patches]."""
        sizes = [(sight.patches + sight.approved_rows) * sight.width for sight in self._sights]
        left_out, *parts = question.split([1, *sizes])
        memories, found = (self.texture, self.structure), []
        for sight, memory, part in zip(self._sights, memories, parts, strict=True):
            patches, approved = part.reshape(-1, sight.width).split(
                [sight.patches, sight.approved_rows]
            )
            found.append(memory(patches, left_out, approved).relu().sqrt())
        return found

    def fit(self, known: list[list[Tensor]]) -> None:
        """`known` holds the `distances` of frames that were each left out."""
        strangest = torch.cat([self._strangest(distances) for distances in known])
        self.by_sight.fit(strangest)
        self.overall.fit(_soft_maximum(self.by_sight(strangest)))

    def _strangest(self, distances: list[Tensor]) -> Tensor:
        means = [
            values.topk(sight.strangest).values.mean(dim=0, keepdim=True)
            for values, sight in zip(distances, self._sights, strict=True)
        ]
        return torch.cat(means)[None]

    def _flaw_map(self, distances: list[Tensor], score: Tensor) -> Tensor:
        """With the score as its peak, it marks every stopped part, and no ordinary one."""
        texture, structure = (
            (distances[index] / self.by_sight.spread[index]).reshape(1, 1, *sight.grid)
            for index, sight in enumerate(self._sights)
        )
        both = (texture + interpolate(structure, texture.shape[2:], mode="bilinear"))[0, 0] / 2
        return both - both.amax(dim=(0, 1), keepdim=True) + score


class GoodParts(nn.Module):
    known_images: Tensor
    """The runtime's `KNOWN_IMAGES`."""

    def __init__(self, architecture: GoodPartsArchitecture, eyes: Eyes | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.eyes = eyes or Eyes(
            ConvEye(architecture.texture.backbone), VitEye(architecture.structure.backbone)
        )
        self.describer, self.judge = Describer(architecture, self.eyes), Judge(architecture)
        self.known_images = nn.Buffer(torch.zeros(architecture.images, 3, dtype=torch.int64))


def _memory(sight: Sight) -> PatchMemory:
    size = MemorySize(sight.width, sight.outline_rows, sight.detail_rows, sight.close_looks)
    return PatchMemory(size)


def _soft_maximum(standard: Tensor) -> Tensor:
    return _SOFTNESS * log_sum_exp(standard / _SOFTNESS)[:, None]
