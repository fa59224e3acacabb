"""Faster trunks that lose some information.

No step depends on the image. Dropping each image's least attended tokens would let a rounding
choose other tokens, and then no two backends could be shown to agree.
"""

import copy
from collections.abc import Collection

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from ood_edge.export.classifier.network import Trunk

SMALLER_INPUT, MERGED_TOKENS, FEWER_BLOCKS = "smaller input", "merged tokens", "fewer blocks"
STEPS = (SMALLER_INPUT, MERGED_TOKENS, FEWER_BLOCKS)
"""Three quarters of the side; each 2x2 patches averaged from half depth on; a sixth less depth."""

_SMALLEST_GRID = 8


def possible_steps(trunk: Trunk) -> list[str]:
    vit = trunk.vit
    side = vit.patch_embed.grid_size[0]
    if side < _SMALLEST_GRID or side % 2 or vit.pos_embed is None or vit.dynamic_img_size:
        return []
    return [step for step in STEPS if step != FEWER_BLOCKS or len(vit.blocks) >= 5]


class PrunedTrunk(Trunk):
    """Takes the same pixels as the trunk that it is made from, and gives as many tokens."""

    def __init__(self, trunk: Trunk, steps: Collection[str]) -> None:
        self.__dict__.update(copy.deepcopy(trunk).__dict__)
        vit, self._merges = self.vit, MERGED_TOKENS in steps
        full = vit.patch_embed.grid_size[0]
        self._side = 2 * (3 * full // 8) if SMALLER_INPUT in steps else full
        prefix = 0 if vit.no_embed_class else vit.num_prefix_tokens
        positions = resample_abs_pos_embed(vit.pos_embed, [self._side] * 2, None, prefix)
        vit.pos_embed, vit.patch_embed.strict_img_size = nn.Parameter(positions.detach()), False
        if FEWER_BLOCKS in steps:
            vit.blocks = vit.blocks[: -((len(vit.blocks) + 1) // 6)]
        # Each place of the full grid takes the nearest token that is left.
        left = self._side // 2 if self._merges else self._side
        nearest = (2 * torch.arange(full) + 1) * left // (2 * full)
        places = vit.num_prefix_tokens + (left * nearest[:, None] + nearest).flatten()
        places = torch.cat([torch.arange(vit.num_prefix_tokens), places])
        self.places = nn.Buffer(places.to(self.mean.device))

    def resize(self, image: Tensor) -> Tensor:
        side_px = self._side * self.vit.patch_embed.patch_size[0]
        return image if side_px == image.shape[-1] else interpolate(image, side_px, mode="bilinear")

    def thin(self, stream: Tensor) -> Tensor:
        if not self._merges:
            return stream
        count = self.vit.num_prefix_tokens
        grid = stream[:, count:].transpose(1, 2).unflatten(2, (self._side, self._side))
        return torch.cat([stream[:, :count], avg_pool2d(grid, 2).flatten(2).transpose(1, 2)], dim=1)

    def spread(self, tokens: Tensor) -> Tensor:
        return tokens.index_select(1, self.places)
