"""The finder's part of the first graph: the shipped head, its refinement, and the scene's score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.animals.backbones import FrameTrunk
from ood_edge.export.animals.finder_head import HEADS, Committee, FinderHead
from ood_edge.export.animals.prototypes import Prototypes
from ood_edge.export.training.statistics import Standardiser, log_sum_exp

OUTPUTS = ["presence", "boxes", "scene_score", "empty_score", "features"]

_CANDIDATES = 64
_SCENE_HANDICAP = 2.0
"""In standard deviations. The scene counts only where it is extreme, as behind a covered lens."""
_SCENE_RIDGE = 10.0


class Candidates(NamedTuple):
    """The patches of each frame that the shipped head likes best, the best first."""

    logits: Tensor
    """[frames, candidates]"""
    boxes: Tensor
    centres: Tensor
    features: Tensor
    """[frames, candidates, width], of unit length."""


class Refinement(nn.Module):
    """For each fold, and last for the whole model, a linear correction to the head's logits."""

    def __init__(self, folds: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width, folds + 1))
        self.bias = nn.Parameter(torch.zeros(folds + 1))

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        """[frames, sets, candidates]"""
        return (logits[..., None] + features @ self.weight + self.bias).transpose(1, 2)


class Finder(nn.Module):
    """What `FrameTrunk` gives for one frame -> `OUTPUTS`."""

    def __init__(self, trunk: FrameTrunk, folds: int, class_count: int) -> None:
        super().__init__()
        self._width = width = trunk.vit.embed_dim
        grid = trunk.vit.patch_embed.grid_size
        self.head = Committee([FinderHead(3 * width, grid) for _ in range(HEADS)])
        self.refinement = Refinement(folds, width)
        self.scenes = Prototypes(folds, class_count, width)
        self.standard = Standardiser(1)

    def candidates(self, patches: Tensor) -> Candidates:
        logits, boxes = self.head(patches)
        best = logits.topk(min(_CANDIDATES, logits.shape[1]))

        def chosen(values: Tensor) -> Tensor:
            return values.gather(1, best.indices[..., None].expand(-1, -1, values.shape[2]))

        features = normalize(chosen(patches[..., -self._width :]), dim=2)
        return Candidates(best.values, chosen(boxes), self.head.centres[best.indices], features)

    def fit_scenes(self, features: Tensor, labels: Tensor, weights: Tensor, folds: Tensor) -> None:
        self.scenes.fit(features, labels, weights, folds, _SCENE_RIDGE)
        self.standard.fit(self.scenes.left_out(features, folds)[1][:, None])

    def forward(self, patches: Tensor, cls: Tensor) -> tuple[Tensor, ...]:
        found = self.candidates(patches)
        logits = self.refinement(found.logits, found.features)[0]
        scene = self.standard(self.scenes(cls)[1][0]) - _SCENE_HANDICAP
        # A frame that may hold an animal which nobody looked at is stranger than a bare one.
        if_empty = log_sum_exp(torch.stack([scene, logits.amax(dim=1).clamp(max=0)], dim=1))
        return logits.sigmoid(), found.boxes[0], scene, if_empty, cls
