"""From the maps of both sights to a score and a flaw map, by a memory of good parts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ood_edge.export.patches.describing import Projection, structure_rows, texture_rows
from ood_edge.export.patches.memory import MemorySize, PatchMemory
from ood_edge.export.patches.sights import Sight, Sights
from ood_edge.export.training.statistics import Standardiser, log_sum_exp

CONV_LINKS = ["fine", "coarse"]
CONV_STRIDES_PX = (4, 8)

_SOFTNESS = 1.5
"""In standard deviations. A flaw that only one sight can see must still count in full."""


class Describer(nn.Module):
    """One frame's maps -> a row for each patch of each sight, and one for the whole frame."""

    def __init__(self, sights: Sights, conv_width: int, vit_width: int) -> None:
        super().__init__()
        self.texture = Projection(conv_width, sights.texture.components)
        self.structure = Projection(vit_width, sights.structure.components)

    def forward(self, fine: Tensor, coarse: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        structure = self.structure(structure_rows(tokens))
        features = structure[:, :-1].mean(dim=0, keepdim=True)
        return self.texture(texture_rows(fine, coarse)), structure, features


class Judged(NamedTuple):
    scores: Tensor
    """[1, 3]: by texture, by structure and by both, in standard deviations of good parts."""
    flaw_map: Tensor
    texture_distances: Tensor
    structure_distances: Tensor


class Judge(nn.Module):
    """Measures the `distances` of a frame's patches, and then gives its `judgement` on them."""

    def __init__(self, sights: Sights) -> None:
        super().__init__()
        self._sights = sights.texture, sights.structure
        self.texture, self.structure = map(_memory, self._sights)
        self.by_sight, self.overall = Standardiser(2), Standardiser(1)

    def judgement(self, distances: list[Tensor]) -> Judged:
        standard = self.by_sight(self._strangest(distances))
        fused = self.overall(_soft_maximum(standard))
        scores = torch.cat([standard, fused], dim=1)
        return Judged(scores, self._flaw_map(distances, fused), *distances)

    def distances(
        self,
        patches: Sequence[Tensor],
        left_out: Tensor | None = None,
        approved: Sequence[Tensor | None] = (None, None),
    ) -> list[Tensor]:
        """For each sight, [patches]. The arguments are `PatchMemory`'s, by sight."""
        memories = self.texture, self.structure
        return [
            memory(rows, left_out, more).relu().sqrt()
            for memory, rows, more in zip(memories, patches, approved, strict=True)
        ]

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


def _memory(sight: Sight) -> PatchMemory:
    size = MemorySize(sight.width, sight.outline_rows, sight.detail_rows, sight.close_looks)
    return PatchMemory(size)


def _soft_maximum(standard: Tensor) -> Tensor:
    return _SOFTNESS * log_sum_exp(standard / _SOFTNESS)[:, None]
