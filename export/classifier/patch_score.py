"""A classifier's memory of its good parts, which finds flaws too small for the ViT to name."""

import torch
from torch import Tensor, nn

from ood_edge.export.classifier.vit import Encoded, Trunk
from ood_edge.export.patches.eyes import ConvEye
from ood_edge.export.patches.judging import Describer, Judge
from ood_edge.export.patches.sights import Sights
from ood_edge.export.training.statistics import Standardiser

VIT_LINKS = [*Encoded._fields, "structure"]


class TrunkWithEye(nn.Module):
    """uint8 pixels [1, height, width, 3] -> `CONV_LINKS` and `VIT_LINKS`, in float32.

    The memory shares the classifier's ViT, so only the convolutions are extra.
    """

    def __init__(self, trunk: Trunk, eye: ConvEye) -> None:
        super().__init__()
        self.trunk, self.eye = trunk, eye

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        fine, coarse = self.eye(pixels.to(self.eye.mean.dtype).permute(0, 3, 1, 2))
        encoded, patches = self.trunk.encode(pixels)
        structure = patches.transpose(1, 2).unflatten(2, self.trunk.vit.patch_embed.grid_size)
        return fine.float(), coarse.float(), *encoded, structure.float()

    def maps(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """What a `Describer` takes."""
        fine, coarse, *_, structure = self(pixels)
        return fine, coarse, structure


class PatchScore(nn.Module):
    """One frame's maps, logits and `fused` -> `PATCH_SCORES` [1, 2], and the flaw map."""

    def __init__(self, sights: Sights, widths: tuple[int, int], good: list[int]) -> None:
        """`widths` are those of the two sights' maps, and `good` the good classes' numbers."""
        super().__init__()
        self.describer, self.judge = Describer(sights, *widths), Judge(sights)
        self.fused_scale = Standardiser(1)
        self.good = nn.Buffer(torch.tensor(good))

    def forward(
        self, maps: tuple[Tensor, ...], logits: Tensor, fused: Tensor
    ) -> tuple[Tensor, Tensor]:
        judged = self.judge.judgement(self.judge.distances(self.describer(*maps)[:2]))
        patch, whole = judged.scores[:, -1:], self.fused_scale(fused)
        best_good = logits.index_select(1, self.good).amax(dim=1, keepdim=True)
        # A known defect is strange beside good parts too, and that is no reason to doubt its name.
        is_defect = best_good < logits.amax(dim=1, keepdim=True)
        both = torch.where(is_defect, whole, torch.maximum(whole, patch))
        return torch.cat([patch, both], dim=1), judged.flaw_map
