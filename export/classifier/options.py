"""What to train, and with which schedules."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from ood_edge.calibrate.data.samples import label_key, names_good_parts
from ood_edge.export.classifier.scores import LOGIT_SCORES, score_names
from ood_edge.export.training.loop import Schedule, warm_cosine
from ood_edge.export.training.options import Options
from ood_edge.runtime.bundle.manifest import CAE
from ood_edge.runtime.errors import OodEdgeError, require_choice, require_range
from ood_edge.runtime.predictors.classifier import PATCH_SCORES

RECIPES = ("attention", "full", "frozen")
BATCH_SIZE = 16

ONE_CLASS = "with one class, the classifier is equally sure of every image."
NEVER_TUNED = (
    "the backbone was never tuned, and the CAE's score is then no better than chance (AUROC 47.82 "
    "in Table 5 of its paper). Train on two or more classes with --recipe attention or full."
)

_MIN_STEPS = 300
_CAE_STEPS = 300


@dataclass(frozen=True, kw_only=True)
class ClassifierOptions(Options):
    BACKBONES: ClassVar = {
        "default": "vit_small_patch14_dinov2.lvd142m",
        "paper": "vit_base_patch16_224.augreg_in21k",
    }

    recipe: str | None = None
    """Tune the last block's `attention` (default), the `full` ViT, or a `frozen` one's head."""
    cae_epochs: int | None = None
    prune: bool = True
    """Try a first look that settles easy frames, and keep it if it loses next to nothing."""
    crops: bool = False
    """Learn from the inside of each box of boxed data, to work behind a detector."""
    conv_backbone: str | None = None
    """The network of the first look or, with good parts, as in `GoodPartsOptions`."""
    good_class: tuple[str, ...] = ()
    """Their patches are remembered, to find small flaws. By default, those with a usual name."""
    no_good_class: bool = False
    """Remember no patches, whatever the classes are called."""
    no_finder: bool = False
    """Classify whole frames, even where finding each animal would do better."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("recipe", self.recipe or RECIPES[0], RECIPES)
        require_range("cae-epochs", self.cae_epochs, 1, 10_000)
        require_range("image-size", self.image_size, 16, 1024)
        if self.is_paper and self.recipe == "frozen":
            raise OodEdgeError(
                f"--preset paper decides by the CAE, but with --recipe frozen {NEVER_TUNED}"
            )
        if self.good_class and (obstacle := self.patch_obstacle):
            raise OodEdgeError(f"--good-class is refused: {obstacle}. Leave out one of the two.")

    @property
    def patch_obstacle(self) -> str:
        """Why these options allow no memory of good parts, if they do not."""
        if self.no_good_class:
            return "--no-good-class was given"
        if self.is_paper:
            return "--preset paper decides by the CAE"
        if self.crops:
            return "--crops learns boxes of any shape, and not whole parts"
        return ""

    @property
    def has_own_weights(self) -> bool:
        return bool(self.weights) or Path(self.backbone_name).exists()

    def asks_for_whole_frames(self, classes: list[str]) -> bool:
        """Whether these options, or a class of good parts, rule out a model of animals."""
        tunes = self.is_paper or self.recipe or self.epochs or self.cae_epochs
        return bool(tunes or self.no_finder or self.crops or self.good_classes_among(classes))

    def good_classes_among(self, classes: list[str]) -> list[str]:
        known, wanted = set(map(label_key, classes)), set(map(label_key, self.good_class))
        if strangers := [name for name in self.good_class if label_key(name) not in known]:
            raise OodEdgeError(
                f"--good-class {strangers[0]} is not a class of the training images. Choose "
                f"from: {', '.join(classes[:50])}."
            )
        if wanted:
            return [name for name in classes if label_key(name) in wanted]
        return list(filter(names_good_parts, classes))

    def recipe_for(self, class_count: int) -> str:
        if class_count > 1:
            return self.recipe or ("full" if self.is_paper else "attention")
        if self.is_paper:
            raise OodEdgeError(
                f"--preset paper decides by the CAE, but with one class {NEVER_TUNED}"
            )
        if self.recipe not in (None, "frozen"):
            raise OodEdgeError(
                f"One class leaves nothing to tune. Leave out --recipe {self.recipe}."
            )
        return "frozen"

    def score_names(self, classes: list[str]) -> list[str]:
        names = [*score_names(one_class=len(classes) == 1), CAE]
        has_patches = self.good_classes_among(classes) and not self.patch_obstacle
        return [*names, *PATCH_SCORES] if has_patches else names

    def unusable_scores(self, class_count: int) -> dict[str, str]:
        unusable = {CAE: NEVER_TUNED} if self.recipe_for(class_count) == "frozen" else {}
        if class_count == 1:
            unusable |= dict.fromkeys(LOGIT_SCORES, ONE_CLASS)
        return unusable

    def paper_score(self, class_count: int) -> str:
        return CAE

    def classifier_schedule(self, recipe: str, images: int) -> Schedule:
        per_epoch = math.ceil(images / BATCH_SIZE)
        schedule = partial(
            Schedule, self.seed, images, BATCH_SIZE, mixed_precision=recipe == "full"
        )
        if self.is_paper:  # Adam at 1e-4, a tenth of that after every seventh epoch.
            steps = (self.epochs or 50) * per_epoch
            return schedule(steps, lambda step: 0.1 ** (step // per_epoch // 7), 1e-4, 1e-4)
        if recipe == "full":
            steps, rate = (self.epochs or 4) * per_epoch, 2e-5
        else:
            steps = self.epochs * per_epoch if self.epochs else max(_MIN_STEPS, 10 * per_epoch)
            rate = 4e-4
        return schedule(steps, warm_cosine(steps), rate, 1e-3, weight_decay=0.01)

    def cae_schedule(self, images: int) -> Schedule:
        schedule = partial(Schedule, self.seed, images)
        if self.is_paper:  # Adam at 1e-4, halved every 10 epochs for the first 40.
            per_epoch = math.ceil(images / 4)
            steps = (self.cae_epochs or 200) * per_epoch
            return schedule(4, steps, lambda step: 0.5 ** min(4, step // per_epoch // 10), 1e-4)
        steps = self.cae_epochs * math.ceil(images / BATCH_SIZE) if self.cae_epochs else _CAE_STEPS
        return schedule(BATCH_SIZE, steps, warm_cosine(steps), 1e-3)
