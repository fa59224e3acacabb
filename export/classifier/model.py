"""The whole trained classifier."""

import copy

from torch import Tensor, nn

from ood_edge.export.classifier.backbone import Architecture
from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.network import Encoded, Readout, Trunk
from ood_edge.export.classifier.pruning import PrunedTrunk
from ood_edge.export.classifier.scores import PATCH, ScoreHeads
from ood_edge.runtime.bundle.manifest import ModelCard

OUTPUTS = ["logits", "scores", "attention", "features"]


class Heads(nn.Module):
    """Everything after the trunk, always in float32: `Encoded` -> `OUTPUTS`."""

    def __init__(self, readout: Readout, scores: ScoreHeads) -> None:
        super().__init__()
        self.readout, self.scores = readout, scores

    def forward(self, cls: Tensor, tokens: Tensor, middle: Tensor) -> tuple[Tensor, ...]:
        features = self.readout(Encoded(cls, tokens, middle))
        return features.logits, self.scores(features), features.attention, features.final


class Classifier(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> `OUTPUTS`. `cae` runs apart."""

    def __init__(self, trunk: Trunk, heads: Heads, cae: AttentionCae) -> None:
        super().__init__()
        self.trunk, self.heads, self.cae = trunk, heads, cae
        self.pruned_heads: Heads | None = None

    def pruned(self, steps: list[str]) -> "Classifier":
        assert self.pruned_heads is not None
        return Classifier(PrunedTrunk(self.trunk, steps), self.pruned_heads, self.cae).eval()

    @classmethod
    def shaped_like(
        cls, architecture: Architecture, card: ModelCard, weights: dict[str, Tensor]
    ) -> "Classifier":
        """An untrained classifier that `weights` fit."""
        vit, count = architecture.create(), len(card.classes)
        bank_size = weights["heads.scores.knn.bank"].shape[1]
        heads = Heads(
            Readout(vit, count, keep_pretrained=card.training.recipe == "attention"),
            ScoreHeads(count, vit.embed_dim, bank_size, PATCH in card.scores),
        )
        cae = AttentionCae(vit.patch_embed.grid_size[0], card.preprocessing.size_px)
        model = cls(Trunk(vit, architecture, PATCH in card.scores), heads, cae)
        model.pruned_heads = copy.deepcopy(heads) if card.pruning.steps else None
        return model

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.heads(*self.trunk(pixels))
