"""What a model of animals is made from."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ood_edge.export.animals.backbones import FINDER_GRID
from ood_edge.export.animals.finder_head import SHIPPED_HEAD
from ood_edge.export.animals.species import SCORE_NAMES
from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.export.training.options import Options
from ood_edge.export.training.pretrained import Pretrained
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.errors import OodEdgeError, require_range

CROP_PX = 224
LARGER_BACKBONE = "vit_base_patch14_dinov2.lvd142m"


@dataclass(frozen=True, kw_only=True)
class AnimalOptions(Options):
    """`backbone` and `image_size` are for the crops. Without them, cross-validation chooses."""

    BACKBONES: ClassVar = {"default": VIT_BACKBONE}

    finder: str | None = None
    """The user's own detector, as an ONNX file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("image-size", self.image_size, 16, 1024)
        if self.finder and not Path(self.finder).is_file():
            raise OodEdgeError(f"--finder {self.finder} is not a file. Give an ONNX detector.")
        if self.is_paper or self.epochs:
            option = "--preset paper" if self.is_paper else "--epochs"
            raise OodEdgeError(f"A model of animals tunes no backbone. Leave out {option}.")

    @property
    def crop_source(self) -> Pretrained:
        return Pretrained.find(self.backbone_name, self.weights, "*vit_*")

    @property
    def finder_source(self) -> Pretrained:
        """The shipped head fits one backbone. If that is given as a file, nothing is downloaded."""
        given = self.crop_source
        return given if is_finders_backbone(given) else Pretrained.find(VIT_BACKBONE, None, "")

    @property
    def finder_grid(self) -> tuple[int, int]:
        return FINDER_GRID

    @property
    def finder_head(self) -> Path:
        return SHIPPED_HEAD

    @property
    def more_files(self) -> list[Path]:
        return [self.finder_head, *([Path(self.finder)] if self.finder else [])]

    def score_names(self, classes: list[str]) -> list[str]:
        return SCORE_NAMES

    def unusable_scores(self, class_count: int) -> dict[str, str]:
        return {}

    def paper_score(self, class_count: int) -> str:
        return FUSED


def is_finders_backbone(source: Pretrained) -> bool:
    return VIT_BACKBONE.startswith(source.name) and not source.arguments
