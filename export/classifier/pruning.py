"""Trying a smaller input on the user's own images, and keeping it if it is shown to be free."""

from dataclasses import replace

import numpy as np
from timm.models.vision_transformer import VisionTransformer

from ood_edge.export.classifier.encoding import EncodedImages, Examples, class_numbers, examples_of
from ood_edge.export.classifier.finetuning import ClassifierJob, new_readout, tune_readout
from ood_edge.export.classifier.model import Heads
from ood_edge.export.classifier.pruning_loss import FOLDS, compare, groups_needed
from ood_edge.export.classifier.score_fitting import Fitted, fit_heads
from ood_edge.export.classifier.vit import Trunk
from ood_edge.runtime.bundle.manifest import Loss, Pruning, PruningTrial
from ood_edge.runtime.progress import log

SIDE_SHARES = {"smaller input": 3 / 4, "slightly smaller input": 7 / 8}
"""The steps. The first that passes its trial is kept."""
AUROC_LIMIT, ACCURACY_LIMIT = 0.005, 0.01
FIRST_LOOK_IMAGES, TRIAL_IMAGES = 400, 5000
"""A first look can only end a hopeless trial early. It cannot pass one."""

_SMALLEST_GRID = 8


class PruningTrials:
    """`encoded` and `fitted` are the unpruned model's, which each step is measured against."""

    def __init__(
        self, job: ClassifierJob, trunk: Trunk, encoded: EncodedImages, fitted: Fitted
    ) -> None:
        self._job, self._trunk, self._encoded, self._fitted = job, trunk, encoded, fitted
        images = job.train + job.validation
        names, groups = np.unique([image.group for image in images], return_inverse=True)
        groups = np.random.default_rng(job.options.seed).permutation(len(names))[groups]
        # In this order, any first few images are whole random groups.
        order = np.argsort(groups, kind="stable")
        self._shuffled = Examples(order, class_numbers(images, job.classes)[order], groups[order])
        self._samples = [images[row].sample for row in order]

    def run(self, vit: VisionTransformer) -> tuple[Pruning, Heads | None]:
        """What was tried and, if a step is kept, the heads that were trained to go with it."""
        if reason := self._reason_not_to():
            return Pruning(note=f"No step was tried: {reason}."), None
        trials = []
        for step in SIDE_SHARES:
            log.info("Trying a faster model: %s.", step)
            trials.append(self._try(step))
            if trials[-1].passed:
                again = self._train_again(vit, step)
                # One image is forgiven, as it is for INT8.
                allowed = ACCURACY_LIMIT + 1 / len(self._job.validation)
                if self._fitted.accuracy - again.accuracy <= allowed:
                    return Pruning([step], trials), again.heads
                note = f"The step was dropped: tuned again, its accuracy was {again.accuracy:.1%}."
                return Pruning([], trials, note), None
            (self._job.work / f"{step}.bin").unlink()
        return Pruning([], trials), None

    def _reason_not_to(self) -> str:
        options, vit = self._job.options, self._trunk.vit
        needed = groups_needed(ACCURACY_LIMIT)
        count = int(self._shuffled.groups[:TRIAL_IMAGES][-1]) + 1
        has_fixed_grid = vit.pos_embed is not None and not vit.dynamic_img_size
        if not options.prune:
            return "--no-prune was given"
        if options.recipe == "full" or options.is_paper:
            return "the whole ViT was tuned on the images that would judge it"
        if not has_fixed_grid or not vit.blocks or vit.patch_embed.grid_size[0] < _SMALLEST_GRID:
            return "the ViT's grid of patches is too small"
        if len(self._job.classes) < 3:
            return "it takes three classes to hold one out as unknown"
        if count < needed:
            return f"{count} groups are too few to show that one is harmless, which takes {needed}"
        if not self._can_compare(TRIAL_IMAGES):
            return "some classes have too few groups to cross-validate"
        return ""

    def _can_compare(self, count: int) -> bool:
        """Whether every fold has three classes of several images, so that some are always known."""
        labels, folds = self._shuffled.labels[:count], self._shuffled.groups[:count] % FOLDS
        return all((np.bincount(labels[folds == fold]) > 1).sum() >= 3 for fold in range(FOLDS))

    def _encode(self, step: str, count: int) -> EncodedImages:
        file, trunk = self._job.work / f"{step}.bin", self._trunk.shrunk(SIDE_SHARES[step])
        return EncodedImages(file, trunk, self._samples[:count], self._encoded.preprocessing)

    def _try(self, step: str) -> PruningTrial:
        readout, score = self._fitted.heads.readout, self._fitted.choice.score
        counts = {min(len(self._samples), size) for size in (FIRST_LOOK_IMAGES, TRIAL_IMAGES)}
        for count in filter(self._can_compare, sorted(counts)):
            first = self._shuffled.take(np.arange(count))
            before = self._encoded.features(readout, first.rows)
            after = self._encode(step, count).features(readout, np.arange(count))
            auroc, accuracy = compare(before, after, first.labels, first.groups, score)
            share, losses = count / max(counts), ((auroc, AUROC_LIMIT), (accuracy, ACCURACY_LIMIT))
            if any(is_hopeless(loss, limit, share) for loss, limit in losses):
                return PruningTrial(step, count, auroc, accuracy, passed=False)
        return PruningTrial(step, count, auroc, accuracy, passed=True)

    def _train_again(self, vit: VisionTransformer, step: str) -> Fitted:
        """Tune the last block and fit the scores again, on what the shrunk trunk gives."""
        job = replace(self._job, work=self._job.work / "pruned")
        job.work.mkdir(exist_ok=True)
        new_rows = np.argsort(self._shuffled.rows)
        train, validation = (replace(part, rows=new_rows[part.rows]) for part in examples_of(job))
        readout, encoded = new_readout(job, vit), self._encode(step, len(new_rows))
        tune_readout(job, readout, encoded, train)
        return fit_heads(readout, encoded, train, validation)


def is_hopeless(loss: Loss, limit: float, share: float) -> bool:
    """Whether the interval goes past the limit or, with only a `share` of the images, will.

    The margin will shrink by the root of `share`, and the loss gets one standard error's grace.
    """
    margin = loss.high - loss.value
    return not loss.value + margin * share**0.5 - margin / 2 * (1 - share) ** 0.5 <= limit
