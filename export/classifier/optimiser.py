"""Trying each lossy step on the user's own images, and keeping those that are shown to be free."""

from dataclasses import replace

import numpy as np
from timm.models.vision_transformer import VisionTransformer

from ood_edge.export.classifier.comparison import FOLDS, compare, groups_needed
from ood_edge.export.classifier.encoding import EncodedImages
from ood_edge.export.classifier.model import Classifier, Heads
from ood_edge.export.classifier.pruning import (
    SMALLER_INPUT,
    TRIMMED_INPUT,
    PrunedTrunk,
    possible_steps,
)
from ood_edge.export.classifier.stages import ENCODED, Part, fit_heads
from ood_edge.export.classifier.tuning import Tuner
from ood_edge.runtime.bundle.manifest import Loss, Pruning, PruningTrial
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.progress import log

AUROC_LIMIT, ACCURACY_LIMIT = 0.005, 0.01
FIRST_LOOK_IMAGES, TRIAL_IMAGES = 400, 5000
"""A first look can only end a hopeless trial early. It cannot pass one."""


class Optimiser:
    def __init__(
        self,
        tuner: Tuner,
        model: Classifier,
        score: str,
        train: Part,
        validation: Part,
        preprocessing: Preprocessing,
    ) -> None:
        self._tuner, self._model, self._preprocessing = tuner, model, preprocessing
        self._score, self._train, self._validation = score, train, validation
        both = (
            np.concatenate([getattr(p, n) for p in (train, validation)]) for n in ("labels", "rows")
        )
        self._all = Part(train.images + validation.images, *both)
        names, groups = np.unique(self._all.groups, return_inverse=True)
        groups = np.random.default_rng(tuner.options.seed).permutation(len(names))[groups]
        # In this order, any first few images are whole random groups.
        self._order = np.argsort(groups, kind="stable")
        self._groups, self._shuffled = groups[self._order], self._all.take(self._order)

    def run(self, vit: VisionTransformer, accuracy: float) -> tuple[Pruning, Heads | None]:
        """What was tried and, if any step is kept, the heads that were trained to go with it."""
        if reason := self._reason_not_to():
            return Pruning(note=f"No step was tried: {reason}."), None
        self._model.to(self._tuner.device)
        kept: list[str] = []
        trials = []
        for step in possible_steps(self._model.trunk):
            if step == TRIMMED_INPUT and SMALLER_INPUT in kept:
                continue
            log.info("Trying a faster model: %s.", step)
            trials.append(self._try(step, kept))
            spent = kept if trials[-1].passed else [*kept, step]
            if spent:
                (self._tuner.work / f"{'+'.join(spent)}.bin").unlink()
            kept = [*kept, step] if trials[-1].passed else kept
        heads, note = self._recover(vit, kept, accuracy) if kept else (None, "")
        self._model.cpu()
        return Pruning(kept if heads else [], trials, note), heads

    def _reason_not_to(self) -> str:
        needed, count = groups_needed(ACCURACY_LIMIT), int(self._groups[:TRIAL_IMAGES][-1]) + 1
        if not self._tuner.options.prune:
            return "--no-prune was given"
        if self._tuner.recipe == "full" or self._tuner.options.is_paper:
            return "the whole ViT was tuned on the images that would judge it"
        if not possible_steps(self._model.trunk):
            return "the ViT's grid of patches is too small"
        if len(np.unique(self._all.labels)) < 3:
            return "it takes three classes to hold one out as unknown"
        if count < needed:
            return f"{count} groups are too few to show that one is harmless, which takes {needed}"
        if not self._can_judge(TRIAL_IMAGES):
            return "some classes have too few groups to cross-validate"
        return ""

    def _can_judge(self, count: int) -> bool:
        """Whether every fold has three classes of several images, so that some are always known."""
        labels, folds = self._shuffled.labels[:count], self._groups[:count] % FOLDS
        return all((np.bincount(labels[folds == f]) > 1).sum() >= 3 for f in range(FOLDS))

    def _encode(self, steps: list[str], count: int) -> EncodedImages:
        file, trunk = (
            self._tuner.work / f"{'+'.join(steps)}.bin",
            PrunedTrunk(self._model.trunk, steps),
        )
        return EncodedImages(file, trunk, self._shuffled.samples[:count], self._preprocessing)

    def _try(self, step: str, kept: list[str]) -> PruningTrial:
        """On top of the steps already kept, and always against the unpruned model."""
        readout, everything = self._model.heads.readout, len(self._order)
        unpruned = EncodedImages(
            self._tuner.work / ENCODED, self._model.trunk, self._all.samples, self._preprocessing
        )
        looks = {min(everything, size) for size in (FIRST_LOOK_IMAGES, TRIAL_IMAGES)}
        for count in filter(self._can_judge, sorted(looks)):
            auroc, accuracy = compare(
                unpruned.features(readout, self._shuffled.rows[:count]),
                self._encode([*kept, step], count).features(readout, np.arange(count)),
                self._shuffled.labels[:count],
                self._groups[:count],
                self._score,
            )
            share = count / max(looks)
            if _is_hopeless(auroc, AUROC_LIMIT, share) or _is_hopeless(
                accuracy, ACCURACY_LIMIT, share
            ):
                return PruningTrial(step, count, auroc, accuracy, passed=False)
        return PruningTrial(step, count, auroc, accuracy, passed=True)

    def _recover(
        self, vit: VisionTransformer, steps: list[str], accuracy: float
    ) -> tuple[Heads | None, str]:
        """Tune the last block and fit the scores again, on what the pruned trunk gives."""
        rows, work = np.argsort(self._order), self._tuner.work / "pruned"
        work.mkdir(exist_ok=True)
        train, validation = (replace(p, rows=rows[p.rows]) for p in (self._train, self._validation))
        tuner, encoded = replace(self._tuner, work=work), self._encode(steps, len(rows))
        heads, _, _, recovered = fit_heads(
            tuner, tuner.new_readout(vit, train.labels), encoded, train, validation
        )
        # One image is forgiven, as it is for INT8.
        if accuracy - recovered > ACCURACY_LIMIT + 1 / len(validation.images):
            return (
                None,
                f"The steps were dropped: tuned again, validation accuracy was {recovered:.1%}.",
            )
        return heads.eval(), ""


def _is_hopeless(loss: Loss, limit: float, share: float) -> bool:
    """Whether the interval goes past the limit or, with only a `share` of the images, will.

    The margin will shrink by the root of `share`, and the loss gets one standard error's grace.
    """
    margin = loss.high - loss.value
    return not loss.value + margin * share**0.5 - margin / 2 * (1 - share) ** 0.5 <= limit
