"""What a model of good parts is made from."""

from dataclasses import dataclass
from typing import ClassVar

from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.export.training.options import Options
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.errors import OodEdgeError, require_range

SCORE_NAMES = ["texture", "structure", FUSED]


@dataclass(frozen=True, kw_only=True)
class GoodPartsOptions(Options):
    """`image_size` is the side of a square with as many pixels as the model's input."""

    BACKBONES: ClassVar = {"default": VIT_BACKBONE}

    conv_backbone: str | None = None
    """The convolutional network that sees texture: a timm name, or a local file or folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("image-size", self.image_size, 16, 1024)
        if self.is_paper:
            raise OodEdgeError("Neither paper has a model of good parts. Leave out --preset paper.")

    def score_names(self, classes: list[str]) -> list[str]:
        return SCORE_NAMES

    def unusable_scores(self, class_count: int) -> dict[str, str]:
        return {}

    def paper_score(self, class_count: int) -> str:
        return FUSED
