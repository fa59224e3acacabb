"""What detector to train, and with which schedules."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from ood_edge.export.detector.heads import HEADS
from ood_edge.export.detector.scores import FOOD_ID, SCORE_NAMES
from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.export.training.loop import Schedule, warm_cosine
from ood_edge.export.training.options import Options
from ood_edge.runtime.errors import OodEdgeError, require_choice, require_range

BATCH_SIZE = 8
FLOW_BATCH_SIZE = 128

ONE_CLASS = "with one class, the entropy is always zero and no other class can disagree."

_EPOCHS = 20
_MIN_STEPS = 600
_FLOW_STEPS = 400


@dataclass(frozen=True, kw_only=True)
class DetectorOptions(Options):
    BACKBONES: ClassVar = {"default": "resnet18.a1_in1k", "paper": "resnet50.a1_in1k"}

    arch: str = "fcos"
    known: tuple[str, ...] | None = None
    """The classes to learn. Frames that show any other are left out."""
    ar_weight: float = 0.5
    """Of the attractive-repulsive loss: the paper's lambda."""
    second_backbone: str | None = None
    """A ViT to try for the frame score, given as `backbone` is, or `none`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("arch", self.arch, tuple(HEADS))
        require_range("image-size", self.image_size, 64, 2048)
        require_range("ar-weight", self.ar_weight, 0, 10)
        if self.image_size and self.image_size % 32:
            raise OodEdgeError(f"--image-size is {self.image_size}. Give a multiple of 32.")

    @property
    def second_backbone_name(self) -> str | None:
        """Those who give their own backbone may have no network, so they get none unasked."""
        if self.second_backbone:
            return None if self.second_backbone == "none" else self.second_backbone
        return None if self.is_paper or self.backbone or self.weights else VIT_BACKBONE

    @property
    def head_shape(self) -> dict[str, Any]:
        return {"width": 256, "head_depth": 4} if self.is_paper else {"width": 96, "head_depth": 2}

    @property
    def frozen_stride(self) -> int:
        """Features up to this stride stay pretrained. They are the best judges of new textures."""
        return 4 if self.is_paper else 8

    def unusable_scores(self, class_count: int) -> dict[str, str]:
        names = ("class_entropy", "flow_entropy", FOOD_ID) if class_count == 1 else ()
        return dict.fromkeys(names, ONE_CLASS)

    def score_names(self, classes: list[str]) -> list[str]:
        return SCORE_NAMES

    def paper_score(self, class_count: int) -> str:
        return FOOD_ID if class_count > 1 else "flow_likelihood"

    def schedule(self, images: int) -> Schedule:
        per_epoch = math.ceil(images / BATCH_SIZE)
        steps = self.epochs * per_epoch if self.epochs else max(_MIN_STEPS, _EPOCHS * per_epoch)
        factor, rate = warm_cosine(steps, rise=0.1), 3e-4 if self.is_paper else 1e-3
        return Schedule(
            self.seed, images, BATCH_SIZE, steps, factor, rate, weight_decay=0.05, clip=10
        )

    def flow_schedule(self, boxes: int) -> Schedule:
        schedule = partial(Schedule, self.seed, boxes, FLOW_BATCH_SIZE, mixed_precision=False)
        return schedule(_FLOW_STEPS, warm_cosine(_FLOW_STEPS), 2e-3, weight_decay=0.1, clip=8)
