"""The two frozen ViTs: one searches the frame, and one describes each crop."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from ood_edge.export.patches.eyes import VitEye, load_vit_eye, structure_depth
from ood_edge.export.training.pretrained import Architecture, Pretrained

FINDER_GRID = (15, 20)
"""Rows and columns of patches."""


class FrameTrunk(VitEye):
    """uint8 pixels [batch, height, width, 3] -> patches [batch, patches, 3 x width], and CLS.

    The patches are those of three depths, side by side.
    """

    def __init__(self, architecture: Architecture, vit: Any = None) -> None:
        super().__init__(architecture, vit, whole=True)
        blocks = len(self.vit.blocks)
        self._depths = (blocks // 2, structure_depth(blocks), blocks)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        stream, kept = self.embedded(_as_image(pixels, self)), []
        for depth, block in enumerate(self.vit.blocks, start=1):
            stream = block(stream)
            kept += [self.vit.norm(stream)] * self._depths.count(depth)
        patches = torch.cat(kept, dim=2)[:, self.vit.num_prefix_tokens :]
        return patches.float(), kept[-1][:, 0].float()


class CropTrunk(VitEye):
    """uint8 pixels -> the CLS token [batch, width]. Adding its patches named fewer animals."""

    def __init__(self, architecture: Architecture, vit: Any = None) -> None:
        super().__init__(architecture, vit, whole=True)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.tokens(_as_image(pixels, self))[:, 0].float()


Trunk = TypeVar("Trunk", FrameTrunk, CropTrunk)


def load_trunk(
    kind: type[Trunk], source: Pretrained, grid: tuple[int, int]
) -> tuple[Trunk, Architecture]:
    eye, architecture = load_vit_eye(source, grid, whole=True)
    return kind(architecture, eye.vit).eval(), architecture


def _as_image(pixels: Tensor, eye: VitEye) -> Tensor:
    return pixels.to(eye.vit.pos_embed.dtype).permute(0, 3, 1, 2)
