"""How many frames a first look may settle, found by cross-validation over groups.

Each round hides some classes, which then play the unknowns. Quick heads stand in for the ViT's
tuned ones, which have seen every training image.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_edge.export.classifier.encoding import Examples
from ood_edge.export.classifier.first_look import Pooled, QuickHeads
from ood_edge.export.classifier.score_fitting import logit_scale
from ood_edge.runtime.bundle.first_look import Gate, GateTrial

FOLDS, ROUNDS = 5, 5
GATES = tuple(Gate(max_score, min_confidence=0.95) for max_score in (0.5, 1.0, 1.5))
"""From the strictest. A known frame's score is about 0.7, and varies by about 1. A label that is
less sure than this might go to review where the ViT's would be accepted."""
REVIEW_RATES = (0.02, 0.05, 0.1, 0.2)
"""The catch is their mean: users may change the rate, and one threshold alone is noisy."""
MOST_CATCH_LOST, MOST_ACCURACY_LOST = 0.01, 0.005
LEAST_SETTLED = 0.15
"""With fewer, it hardly saves its own time."""

_SCALES = np.geomspace(0.1, 10, 41).tolist()


class HeldOut(NamedTuple):
    """Each image's answer from heads that were fitted without its group."""

    labels: np.ndarray
    confidences: np.ndarray
    scores: np.ndarray


def try_gates(first: Pooled, full: Pooled, examples: Examples) -> list[GateTrial]:
    """A trial for each of `GATES`. The groups number from 0, in a random order."""
    classes = np.unique(examples.labels)
    rounds, outcomes = min(ROUNDS, len(classes)), []
    for start in range(rounds):
        unknown = np.isin(examples.labels, classes[start::rounds])
        sides = _held_out(first, examples, unknown), _held_out(full, examples, unknown)
        outcomes.append([_outcome(gate, *sides, examples.labels, unknown) for gate in GATES])
    means = np.mean(outcomes, axis=0).round(4).tolist()
    return [GateTrial(gate, *figures) for gate, figures in zip(GATES, means, strict=True)]


def choose_gate(trials: list[GateTrial]) -> Gate | None:
    """The last before one that loses too much. Any later one that passes does so by luck."""
    chosen = None
    for trial in trials:
        if trial.catch_lost > MOST_CATCH_LOST or trial.accuracy_lost > MOST_ACCURACY_LOST:
            break
        if trial.settled >= LEAST_SETTLED:
            chosen = trial.gate
    return chosen


def fit_on_all(features: Pooled, examples: Examples) -> QuickHeads:
    """Heads that know every image, with their scales set as they were in the trial."""
    heads = QuickHeads.fitted(features, examples.targets, examples.groups)
    _set_scales(
        heads, *_out_of_fold(features, examples, np.ones(len(examples.rows), bool)), examples
    )
    return heads


def _outcome(
    gate: Gate, first: HeldOut, full: HeldOut, truth: np.ndarray, unknown: np.ndarray
) -> tuple[float, float, float]:
    """As in `GateTrial`."""
    settled = gate.settles(first.scores, first.confidences)
    both = HeldOut(*(np.where(settled, *pair) for pair in zip(first, full, strict=True)))

    def catch(answers: HeldOut) -> float:
        thresholds = np.quantile(answers.scores[~unknown], 1 - np.array(REVIEW_RATES))
        return float(np.mean(answers.scores[unknown, None] > thresholds))

    def accuracy(answers: HeldOut) -> float:
        return float(np.mean((answers.labels == truth)[~unknown]))

    share = float(settled[~unknown].mean())
    return share, catch(full) - catch(both), accuracy(full) - accuracy(both)


def _held_out(features: Pooled, examples: Examples, unknown: np.ndarray) -> HeldOut:
    logits, scores = _out_of_fold(features, examples, ~unknown)
    scales = QuickHeads(1, (1, 1, 1))
    _set_scales(scales, logits[~unknown], scores[~unknown], examples.take(~unknown))
    confidences, labels = (logits * scales.logit_scale).softmax(dim=1).max(dim=1)
    return HeldOut(labels.numpy(), confidences.numpy(), scales.fusion(scores).numpy())


def _out_of_fold(features: Pooled, examples: Examples, known: np.ndarray) -> tuple[Tensor, Tensor]:
    """`QuickHeads.raw` for every image. A class that the heads lack has the lowest logit."""
    logits = torch.full((len(known), int(examples.labels.max()) + 1), -math.inf)
    scores = torch.zeros(len(known), 3)
    for fold in range(FOLDS):
        held = examples.groups % FOLDS == fold
        learnt = examples.take(known & ~held)
        heads = QuickHeads.fitted(features.take(known & ~held), learnt.targets, learnt.groups)
        rows = torch.from_numpy(np.flatnonzero(held))
        logits[rows[:, None], learnt.targets.unique()], scores[rows] = heads.raw(
            features.take(held)
        )
    return logits.maximum(logits.nan_to_num(neginf=math.inf).amin(dim=1, keepdim=True)), scores


def _set_scales(heads: QuickHeads, logits: Tensor, scores: Tensor, known: Examples) -> None:
    heads.fusion.fit(scores)
    heads.logit_scale.fill_(logit_scale(logits, known.targets, _SCALES))
