"""Faster trunks that lose some information."""

import copy
from collections.abc import Collection
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ood_edge.export.classifier.network import Trunk

SMALLER_INPUT, TRIMMED_INPUT = "smaller input", "slightly smaller input"
DROPPED_TOKENS, FEWER_BLOCKS = "dropped tokens", "fewer blocks"
"""Half the patches from half depth on; a sixth less depth."""

_BLOCKS_NEEDED = {SMALLER_INPUT: 1, TRIMMED_INPUT: 1, DROPPED_TOKENS: 2, FEWER_BLOCKS: 5}
_SIDE_SHARES = {SMALLER_INPUT: 3 / 4, TRIMMED_INPUT: 7 / 8}
_SMALLEST_GRID = 8


def possible_steps(trunk: Trunk) -> list[str]:
    vit = trunk.vit
    side = vit.patch_embed.grid_size[0]
    if side < _SMALLEST_GRID or vit.pos_embed is None or vit.dynamic_img_size:
        return []
    return [step for step, needed in _BLOCKS_NEEDED.items() if len(vit.blocks) >= needed]


class PrunedTrunk(Trunk):
    """Takes the same pixels as the trunk that it is made from, and gives as many tokens."""

    def __init__(self, trunk: Trunk, steps: Collection[str]) -> None:
        self.__dict__.update(copy.deepcopy(trunk).__dict__)
        vit = self.vit
        full = vit.patch_embed.grid_size[0]
        self._side = int(full * min((_SIDE_SHARES.get(step, 1) for step in steps), default=1))
        prefix = 0 if vit.no_embed_class else vit.num_prefix_tokens
        positions = resample_abs_pos_embed(vit.pos_embed, [self._side] * 2, None, prefix)
        vit.pos_embed, vit.patch_embed.strict_img_size = nn.Parameter(positions.detach()), False
        if FEWER_BLOCKS in steps:
            vit.blocks = vit.blocks[: -((len(vit.blocks) + 1) // 6)]
        self.chooser = _Chooser(vit.blocks[self.half_depth]) if DROPPED_TOKENS in steps else None
        # Each place of the full grid takes the nearest one of the smaller grid.
        nearest = (2 * torch.arange(full) + 1) * self._side // (2 * full)
        places = vit.num_prefix_tokens + (self._side * nearest[:, None] + nearest).flatten()
        places = torch.cat([torch.arange(vit.num_prefix_tokens), places])
        self.places = nn.Buffer(places.to(self.mean.device))

    def resize(self, image: Tensor) -> Tensor:
        side_px = self._side * self.vit.patch_embed.patch_size[0]
        return image if side_px == image.shape[-1] else interpolate(image, side_px, mode="bilinear")

    def finish(self, stream: Tensor) -> tuple[Tensor, Tensor]:
        if self.chooser is None:
            cls, tokens = super().finish(stream)
            return cls, tokens.index_select(1, self.places)
        prefix, every = (
            self.vit.num_prefix_tokens,
            torch.arange(stream.shape[1], device=stream.device),
        )
        chosen = self.chooser(stream)[:, prefix:].topk(self._side**2 // 2).indices + prefix
        kept = torch.cat([every[:prefix].expand(len(stream), -1), chosen], dim=1)
        cls, tokens = super().finish(
            stream.gather(1, kept[..., None].expand(-1, -1, stream.shape[2]))
        )
        # Dropped places get zeros, which the last block does not attend to.
        return cls, (self.places[:, None] == kept[:, None]).to(tokens.dtype) @ tokens


class _Chooser(nn.Module):
    """The attention that a block is about to pay each token from CLS, averaged over its heads."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        attn, self.norm = block.attn, copy.deepcopy(block.norm1)
        self._heads, self._scale = attn.num_heads, attn.scale
        self.to_query, self.to_key = (
            nn.Parameter(w.T.detach().clone()) for w in attn.qkv.weight.chunk(3)[:2]
        )
        bias = torch.zeros_like(attn.qkv.weight[:, 0]) if attn.qkv.bias is None else attn.qkv.bias
        self.query_bias = nn.Parameter(bias.chunk(3)[0].detach().clone())

    def forward(self, stream: Tensor) -> Tensor:
        tokens = self.norm(stream)
        query = (tokens[:, :1] @ self.to_query + self.query_bias) * self._scale
        logits = (tokens @ self.to_key * query).unflatten(2, (self._heads, -1)).sum(dim=3)
        return logits.float().softmax(dim=1).mean(dim=2)
