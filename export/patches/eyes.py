"""Frozen backbones that describe each patch. Convolutions see fine texture, and a ViT structure."""

from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ood_edge.export.training.pretrained import Architecture, Pretrained, TakesPixels
from ood_edge.runtime.errors import OodEdgeError

CONV_BACKBONE = "resnet18.tv_in1k"
VIT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"

_VIT_DEPTH = 0.75
"""Later blocks describe the whole object, and no longer the patch."""


def structure_depth(blocks: int) -> int:
    """After how many of its blocks a ViT's tokens are taken."""
    return round(_VIT_DEPTH * blocks)


class ConvEye(TakesPixels):
    """An image [batch, 3, height, width] from 0 to 255 -> a map at each of its strides."""

    def __init__(self, architecture: Architecture, network: Any = None) -> None:
        super().__init__(architecture)
        if network is None:
            network = timm.create_model(architecture.name, **architecture.arguments)
        self.network = network.requires_grad_(False).eval()
        self.channels: list[int] = network.feature_info.channels()

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.network(self.normalised(image))


class VitEye(TakesPixels):
    """An image of any size, as for `ConvEye` -> one map [batch, width, rows, columns]."""

    def __init__(self, architecture: Architecture, vit: Any = None, whole: bool = False) -> None:
        """A `whole` ViT keeps its last blocks."""
        super().__init__(architecture)
        if vit is None:
            vit = timm.create_model(architecture.name, **architecture.arguments)
        if not whole:
            vit.blocks = vit.blocks[: structure_depth(len(vit.blocks))]
            vit.norm = nn.Identity()
        vit.fc_norm = vit.attn_pool = nn.Identity()
        self.vit = vit.requires_grad_(False).eval()

    def forward(self, image: Tensor) -> Tensor:
        return self.patches(self.tokens(image))

    def tokens(self, image: Tensor) -> Tensor:
        return self.vit.norm(self.vit.blocks(self.embedded(image)))

    def embedded(self, image: Tensor) -> Tensor:
        vit = self.vit
        if image.shape[2:] != tuple(vit.patch_embed.img_size):
            image = interpolate(image, vit.patch_embed.img_size, mode="bilinear")
        return vit.norm_pre(vit._pos_embed(vit.patch_embed(self.normalised(image))))

    def patches(self, tokens: Tensor) -> Tensor:
        patches = tokens[:, self.vit.num_prefix_tokens :]
        return patches.transpose(1, 2).unflatten(2, self.vit.patch_embed.grid_size)


def load_conv_eye(name: str | None, strides: tuple[int, ...]) -> tuple[ConvEye, Architecture]:
    """`name` is what `--conv-backbone` gave, if anything."""
    source = Pretrained.find(name or CONV_BACKBONE, None, "*res*", "conv-backbone")
    unsuitable = OodEdgeError(
        f"{source.name} is not a convolutional network with features at strides {strides}. "
        f"Choose one such as {CONV_BACKBONE}."
    )
    try:
        blank: Any = timm.create_model(source.name, features_only=True, **source.arguments)
        indices = [blank.feature_info.reduction().index(stride) for stride in strides]
    except (RuntimeError, ValueError) as error:
        raise unsuitable from error
    more = {"features_only": True, "out_indices": indices}
    architecture = Architecture(**source.architecture_fields(**more))
    return ConvEye(architecture, source.create(**more)), architecture


def load_vit_eye(
    source: Pretrained, grid: tuple[int, int], whole: bool = False
) -> tuple[VitEye, Architecture]:
    """`grid` is in rows and columns of patches."""
    unsuitable = OodEdgeError(
        f"{source.name} is not a plain ViT. Choose one such as {VIT_BACKBONE}."
    )
    with torch.device("meta"):
        blank = timm.create_model(source.name, **source.arguments)
    if not isinstance(blank, VisionTransformer):
        raise unsuitable
    size_hw = [count * blank.patch_embed.patch_size[0] for count in grid]
    more = {"num_classes": 0, "img_size": size_hw}
    architecture = Architecture(**source.architecture_fields(**more))
    return VitEye(architecture, source.create(**more), whole), architecture
