"""A timm ViT, cut before its last block so that the last block runs for the CLS token alone."""

import copy
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from ood_edge.export.patches.eyes import structure_depth
from ood_edge.export.patches.sights import Sights
from ood_edge.export.training.pretrained import Architecture, Pretrained
from ood_edge.runtime.errors import OodEdgeError

_LARGEST_DEFAULT_SIZE_PX = 224


class VitArchitecture(Architecture, frozen=True, tag="classifier"):
    sights: Sights | None = None
    """Of its memory of good parts, if it has one."""
    first_look: Architecture | None = None

    def create(self) -> Any:
        return timm.create_model(self.name, pretrained=False, num_classes=0, **self.arguments)


def load_backbone(
    backbone: str, weights: str | None, size_px: int | None
) -> tuple[VisionTransformer, VitArchitecture]:
    source = Pretrained.find(backbone, weights, "*vit_*")
    size_px = size_px or min(_LARGEST_DEFAULT_SIZE_PX, source.facts["input_size"][-1])
    architecture = VitArchitecture(**source.architecture_fields(img_size=size_px))
    unsuitable = OodEdgeError(
        f"--backbone {backbone} is not a plain ViT with a CLS token, which the attention map "
        "needs. Choose one such as vit_small_patch14_dinov2.lvd142m."
    )
    if architecture.name not in timm.list_models(module=["vision_transformer", "deit"]):
        raise unsuitable
    vit = source.create(num_classes=0, img_size=size_px).eval()
    if not isinstance(vit, VisionTransformer) or vit.cls_token is None:
        raise unsuitable
    if size_px % (patch := vit.patch_embed.patch_size[0]):
        raise OodEdgeError(
            f"--image-size {size_px} must be a multiple of {source.name}'s patch size, {patch}."
        )
    if not splits_faithfully(vit, architecture):
        raise unsuitable
    return vit, architecture


class Encoded(NamedTuple):
    """What the trunk hands to the last block. Always float32."""

    cls: Tensor
    """[batch, width]: the CLS token's residual stream."""
    tokens: Tensor
    """[batch, tokens, width], after the last block's first norm."""
    middle: Tensor
    """[batch, rows, width]: the patches at half depth, or as one row, their mean.

    Textures and small flaws show better there than objects.
    """

    def to(self, device: torch.device) -> "Encoded":
        return Encoded(*(part.to(device) for part in self))


class Trunk(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> `Encoded`."""

    vit: Any

    def __init__(self, vit: Any, architecture: Architecture, keep_patches: bool = False) -> None:
        super().__init__()
        self.keep_patches = keep_patches
        self.vit = copy.deepcopy(vit)
        self.last_norm = self.vit.blocks[-1].norm1
        self.vit.blocks = self.vit.blocks[:-1]
        self.half_depth = (len(self.vit.blocks) + 1) // 2
        self.vit.norm = self.vit.fc_norm = self.vit.attn_pool = nn.Identity()
        self.mean = nn.Buffer(255 * torch.tensor(architecture.mean)[:, None, None])
        self.scale = nn.Buffer(1 / (255 * torch.tensor(architecture.std)[:, None, None]))

    def forward(self, pixels: Tensor) -> Encoded:
        return self.encode(pixels)[0]

    def encode(self, pixels: Tensor) -> tuple[Encoded, Tensor]:
        """Also the patches that show structure, [batch, patches, width], as a `VitEye` would."""
        vit = self.vit
        image = (pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) * self.scale
        image = _squeezed(image, vit.patch_embed.img_size[0])
        stream = middle = deep = vit.norm_pre(vit._pos_embed(vit.patch_embed(image)))
        for depth, block in enumerate(vit.blocks, start=1):
            stream = block(stream)
            if depth <= self.half_depth:
                middle = stream
            if depth <= structure_depth(len(vit.blocks) + 1):
                deep = stream
        patches = middle[:, vit.num_prefix_tokens :].float()
        if not self.keep_patches:
            patches = patches.mean(dim=1, keepdim=True)
        cls, tokens = stream[:, 0], self.last_norm(stream)
        return Encoded(cls.float(), tokens.float(), patches), deep[:, vit.num_prefix_tokens :]


def _squeezed(image: Tensor, side_px: int) -> Tensor:
    """The input is larger than the ViT's if a memory of good parts sees it too."""
    height, width = image.shape[2:]
    if max(height, width) >= 2 * side_px:
        # Interpolation alone would skip pixels, and a thin crack with them.
        image = avg_pool2d(image, (max(1, height // side_px), max(1, width // side_px)))
    if image.shape[2:] != (side_px, side_px):
        image = interpolate(image, (side_px, side_px), mode="bilinear")
    return image


class LastBlock(nn.Module):
    """The ViT's last block and final norm, for the CLS token only.

    With one query, the key and value projections move to the query's side of the products, so
    no other token is ever projected. That costs about 1% of a whole block.
    """

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        self.block: Any = copy.deepcopy(vit.blocks[-1])
        self.block.norm1 = nn.Identity()
        self.norm = copy.deepcopy(vit.norm)
        self._prefix_tokens = vit.num_prefix_tokens
        self._grid = vit.patch_embed.grid_size

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        """CLS features [batch, width], and the heads' mean attention [batch, rows, columns]."""
        block, tokens = self.block, encoded.tokens
        attn = block.attn
        to_query, to_key, to_value = attn.qkv.weight.reshape(3, attn.num_heads, attn.head_dim, -1)
        query = tokens[:, 0] @ to_query.transpose(1, 2)  # [heads, batch, head width]
        if attn.qkv.bias is not None:
            # The key's bias shifts all of a query's logits alike, which the softmax cancels.
            query_bias, _, value_bias = attn.qkv.bias.reshape(3, attn.num_heads, 1, attn.head_dim)
            query = query + query_bias
        logits = (query * attn.scale @ to_key).transpose(0, 1) @ tokens.transpose(1, 2)
        weights = logits.softmax(dim=-1)  # [batch, heads, tokens]
        values = (weights @ tokens).transpose(0, 1) @ to_value.transpose(1, 2)
        if attn.qkv.bias is not None:
            values = values + value_bias
        cls = encoded.cls + block.ls1(attn.proj(values.transpose(0, 1).flatten(1)))
        cls = cls + block.ls2(block.mlp(block.norm2(cls)))
        attention = weights[:, :, self._prefix_tokens :].mean(dim=1).unflatten(1, self._grid)
        return self.norm(cls), attention


class Features(NamedTuple):
    logits: Tensor
    attention: Tensor
    final: Tensor
    """[batch, width]: the CLS token's."""
    middle: Tensor
    """As in `Encoded`."""

    def take(self, rows: slice | np.ndarray) -> "Features":
        return Features(*(part[rows] for part in self))


class Readout(nn.Module):
    """`Encoded` -> `Features`.

    With `keep_pretrained`, an untouched last block runs beside the tuned one and gives the `final`
    features. Tuning keeps only what tells the known classes apart, so it maps a new species onto
    the known one that looks most like it.
    """

    def __init__(self, vit: VisionTransformer, class_count: int, keep_pretrained: bool) -> None:
        super().__init__()
        self.last = LastBlock(vit)
        self.pretrained = LastBlock(vit).requires_grad_(False) if keep_pretrained else None
        self.head = nn.Linear(vit.embed_dim, class_count)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def logits(self, encoded: Encoded) -> Tensor:
        return self.head(self.last(encoded)[0])

    def forward(self, encoded: Encoded) -> Features:
        cls, attention = self.last(encoded)
        final = cls if self.pretrained is None else self.pretrained(encoded)[0]
        return Features(self.head(cls), attention, final, encoded.middle)


@torch.no_grad()
def splits_faithfully(vit: VisionTransformer, architecture: Architecture) -> bool:
    """Whether trunk and last block together compute what timm does. Exotic blocks do not."""
    side = architecture.arguments["img_size"]
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (1, side, side, 3), dtype=torch.uint8, generator=generator)
    try:
        trunk = Trunk(vit, architecture)
        ours, _ = LastBlock(vit)(trunk(pixels))
    except (AttributeError, RuntimeError):
        return False
    theirs = vit.forward_features((pixels.permute(0, 3, 1, 2) - trunk.mean) * trunk.scale)[:, 0]
    return bool((ours - theirs).norm() <= 1e-3 * theirs.norm())
