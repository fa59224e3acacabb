"""The two frozen ViTs: one searches the frame, and one describes each crop."""

from typing import Any, TypeVar

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from ood_edge.export.patches.eyes import VitEye, load_vit_eye, structure_depth
from ood_edge.export.training.pretrained import Architecture, Pretrained

FINDER_GRID = (15, 20)
"""Rows and columns of patches."""


class _WholeVit(VitEye):
    def __init__(self, architecture: Architecture, vit: Any = None) -> None:
        super().__init__(architecture, vit, whole=True)
        height, width = self.vit.patch_embed.img_size
        self.size_wh: tuple[int, int] = width, height

    def as_image(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.mean.dtype).permute(0, 3, 1, 2)


class FrameTrunk(_WholeVit):
    """uint8 pixels [batch, height, width, 3] -> patches [batch, patches, 3 x width], and CLS.

    The patches are those of three depths, side by side.
    """

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        blocks = len(self.vit.blocks)
        depths = (blocks // 2, structure_depth(blocks), blocks)
        stream, kept = self.embedded(self.as_image(pixels)), []
        for depth, block in enumerate(self.vit.blocks, start=1):
            stream = block(stream)
            kept += [self.vit.norm(stream)] * depths.count(depth)
        patches = torch.cat(kept, dim=2)[:, self.vit.num_prefix_tokens :]
        return patches.float(), kept[-1][:, 0].float()


class CropTrunk(_WholeVit):
    """uint8 pixels -> the CLS token [batch, width]. Adding its patches named fewer animals."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.tokens(self.as_image(pixels))[:, 0].float()


Trunk = TypeVar("Trunk", FrameTrunk, CropTrunk)


def load_trunk(
    kind: type[Trunk], source: Pretrained, grid: tuple[int, int]
) -> tuple[Trunk, Architecture]:
    eye, architecture = load_vit_eye(source, grid, whole=True)
    return kind(architecture, eye.vit).eval(), architecture


def load_crop_trunk(source: Pretrained, side_px: int) -> tuple[CropTrunk, Architecture]:
    """Its side is the nearest to `side_px` that holds whole patches."""
    with torch.device("meta"):
        blank: Any = timm.create_model(source.name, **source.arguments)
    patch_px = blank.patch_embed.patch_size[0] if isinstance(blank, VisionTransformer) else 1
    side = max(1, round(side_px / patch_px))
    return load_trunk(CropTrunk, source, (side, side))
