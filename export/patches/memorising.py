"""Choosing the patches that a memory keeps, from any number of images in flat memory."""

import torch
from torch import Tensor

from ood_edge.export.patches.coreset import coreset_indices, far_keys, squared_distances_of_many
from ood_edge.export.patches.memory import PatchMemory

_DETAIL_POWER = 4
"""A patch joins the detail with odds of its squared distance from the outline to this power."""


class Memoriser:
    """Fills `memory`: its outline from a `sample` of patches, and its detail from all."""

    def __init__(self, memory: PatchMemory, sample: Tensor, owners: Tensor, seed: int) -> None:
        self._memory, self._random = memory, torch.Generator().manual_seed(seed)
        chosen = coreset_indices(sample, memory.size.outline_rows, self._random)
        self._outline, self._outline_owners = sample[chosen], owners[chosen]
        self._rows: list[Tensor] = []
        self._owners: list[Tensor] = []
        self._keys: list[Tensor] = []

    def add(self, patches: Tensor, owner: int) -> None:
        distances = squared_distances_of_many(patches, self._outline)
        self._rows.append(patches)
        self._owners.append(torch.full_like(distances, owner))
        self._keys.append(far_keys(distances, _DETAIL_POWER, self._random))
        if sum(map(len, self._keys)) > 4 * self._memory.size.detail_rows:
            self._trim()

    def finish(self) -> None:
        self._trim()
        self._memory.rows.copy_(torch.cat([self._outline, *self._rows]))
        self._memory.owners.copy_(torch.cat([self._outline_owners, *self._owners]))

    def _trim(self) -> None:
        kept = torch.cat(self._keys).topk(self._memory.size.detail_rows).indices
        self._rows = [torch.cat(self._rows)[kept]]
        self._owners = [torch.cat(self._owners)[kept]]
        self._keys = [torch.cat(self._keys)[kept]]
