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

_SOFTNESS, _HANDICAP = 1.5, 2.0
"""In standard deviations."""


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
        self.by_sight = Standardiser(2)
        self.jointly, self.overall = Standardiser(1), Standardiser(1)

    def judgement(self, distances: list[Tensor]) -> Judged:
        alone, joint_map = self.by_sight(self._strangest(distances)), self._joint_map(distances)
        fused = self.overall(_fuse(self.jointly(self._joint_score(joint_map)), alone))
        # With the score as its peak, the map marks every stopped part, and no ordinary one.
        flaw_map = joint_map - joint_map.amax(dim=(0, 1), keepdim=True) + fused
        return Judged(torch.cat([alone, fused], dim=1), flaw_map, *distances)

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
        joint = torch.cat([self._joint_score(self._joint_map(distances)) for distances in known])
        self.jointly.fit(joint)
        self.overall.fit(_fuse(self.jointly(joint), self.by_sight(strangest)))

    def _strangest(self, distances: list[Tensor]) -> Tensor:
        pairs = zip(distances, self._sights, strict=True)
        return torch.cat([_top_mean(values, sight) for values, sight in pairs], dim=1)

    def _joint_map(self, distances: list[Tensor]) -> Tensor:
        """On the texture's grid: the mean of both sights, each in its own standard deviations."""
        texture, structure = (
            (distances[index] / self.by_sight.spread[index]).reshape(1, 1, *sight.grid)
            for index, sight in enumerate(self._sights)
        )
        return (texture + interpolate(structure, texture.shape[2:], mode="bilinear"))[0, 0] / 2

    def _joint_score(self, joint_map: Tensor) -> Tensor:
        return _top_mean(joint_map.flatten(), self._sights[0])


def _memory(sight: Sight) -> PatchMemory:
    size = MemorySize(sight.width, sight.outline_rows, sight.detail_rows, sight.close_looks)
    return PatchMemory(size)


def _top_mean(values: Tensor, sight: Sight) -> Tensor:
    """[patches] -> [1, 1]"""
    return values.topk(sight.strangest).values.mean(dim=0, keepdim=True)[None]


def _fuse(joint: Tensor, alone: Tensor) -> Tensor:
    """A soft maximum, in which each sight alone has a handicap.

    The sights' false alarms fall in different places, and a flaw mostly shows to both in the same
    one. So the joint score leads, and a sight alone counts only where it is extreme.
    """
    members = torch.cat([joint, alone - _HANDICAP], dim=1)
    return _SOFTNESS * log_sum_exp(members / _SOFTNESS)[:, None]
