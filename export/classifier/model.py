"""The whole trained classifier."""

import torch
from torch import Tensor, nn

from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.first_look import FirstLook
from ood_edge.export.classifier.patch_score import PatchScore
from ood_edge.export.classifier.scores import ScoreHeads
from ood_edge.export.classifier.vit import Encoded, Readout, Trunk
from ood_edge.export.patches.eyes import ConvEye

OUTPUTS = ["logits", "scores", "attention", "features"]


class Heads(nn.Module):
    """Everything after the trunk, always in float32: `Encoded` -> `OUTPUTS`."""

    def __init__(self, readout: Readout, scores: ScoreHeads) -> None:
        super().__init__()
        self.readout, self.scores = readout, scores

    def forward(self, cls: Tensor, tokens: Tensor, middle: Tensor) -> tuple[Tensor, ...]:
        features = self.readout(Encoded(cls, tokens, middle))
        return features.logits, self.scores(features), features.attention, features.final


class HeadsWithPatches(nn.Module):
    """What `TrunkWithEye` gives -> `OUTPUTS`, with two more scores, and then the flaw map."""

    def __init__(self, heads: Heads, patch_score: PatchScore) -> None:
        super().__init__()
        self.heads, self.patch_score = heads, patch_score

    def forward(
        self,
        fine: Tensor,
        coarse: Tensor,
        cls: Tensor,
        tokens: Tensor,
        middle: Tensor,
        structure: Tensor,
    ) -> tuple[Tensor, ...]:
        logits, scores, attention, features = self.heads(cls, tokens, middle)
        more, flaw_map = self.patch_score((fine, coarse, structure), logits, scores[:, -1:])
        return logits, torch.cat([scores, more], dim=1), attention, features, flaw_map


class Classifier(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> `OUTPUTS`. Its other parts run apart."""

    def __init__(self, trunk: Trunk, heads: Heads, cae: AttentionCae) -> None:
        super().__init__()
        self.trunk, self.heads, self.cae = trunk, heads, cae
        self.first_look: FirstLook | None = None
        self.eye: ConvEye | None = None
        self.patch_score: PatchScore | None = None
        """It has both of these if it remembers good parts."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.heads(*self.trunk(pixels))
