"""The whole trained classifier."""

from torch import Tensor, nn

from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.scores import ScoreHeads
from ood_edge.export.classifier.vit import Encoded, Readout, Trunk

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
        """Trained again behind a shrunk trunk, if that was shown to be harmless."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.heads(*self.trunk(pixels))
