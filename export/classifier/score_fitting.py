"""After tuning: fit the temperature and the scores' statistics, and choose the deciding score."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ood_edge.export.classifier.encoding import EncodedImages, Examples
from ood_edge.export.classifier.model import Heads
from ood_edge.export.classifier.scores import FINAL, KNN, MIDDLE, ScoreHeads
from ood_edge.export.classifier.vit import Features, Readout
from ood_edge.export.training.score_selection import (
    FUSED,
    Choice,
    Contest,
    choose_score,
    classes_and_groups,
)
from ood_edge.export.training.statistics import balanced_subset

# Past this, more images change little, and memory and time stay flat.
MAX_STATISTICS_IMAGES = 20_000
STATISTICS_PATCHES = 50_000
MAX_CONTESTS = 10

_CANDIDATES = (FUSED, FINAL, MIDDLE, KNN)
"""Scores that only ask which class an image leans to (of the logits, and `ambiguity`) do not
compete. They can win here and still miss real unknowns: they fail on look-alikes of known classes,
and the held-out classes need not include any."""
_MARGIN = 0.01
"""Held-out classes cannot show what a single score misses of wholly new kinds of picture."""


class Fitted(NamedTuple):
    heads: Heads
    """On the CPU."""
    attention: Tensor
    """Of training images, for the CAE to learn from."""
    choice: Choice
    accuracy: float


@torch.no_grad()
def fit_heads(
    readout: Readout, encoded: EncodedImages, train: Examples, validation: Examples
) -> Fitted:
    held_out = encoded.features(readout, validation.rows)
    _fit_temperature(readout, held_out.logits, validation.targets)
    accuracy = float((held_out.logits.argmax(dim=1) == validation.targets).float().mean())
    train = train.take(balanced_subset(train.labels, MAX_STATISTICS_IMAGES))
    features = encoded.features(readout, train.rows)
    choice = choose_by_held_out_classes(features, train, held_out, validation)
    one_class = readout.head.out_features == 1
    scores = ScoreHeads.fitted(features, train.targets, train.groups, patches=one_class)
    if scores.patch is not None:
        scores.patch.fit(encoded.patches(train.rows, STATISTICS_PATCHES))
    heads = Heads(readout.cpu(), scores).eval()
    scores.fusion.fit(torch.cat([scores(readout(c)) for c in encoded.chunks(validation.rows)]))
    return Fitted(heads, features.attention, choice, accuracy)


def _fit_temperature(readout: Readout, logits: Tensor, labels: Tensor) -> None:
    scale = logit_scale(logits, labels, np.geomspace(0.25, 4, 41).tolist())
    for parameter in readout.head.parameters():
        parameter.mul_(scale)


def logit_scale(logits: Tensor, labels: Tensor, choices: list[float]) -> float:
    """The one that makes confidences match accuracy on held-out `logits`."""
    # Smoothing keeps a small, flawless validation set from asking for certainty.
    smoothing = min(0.5, 2 / len(labels))
    return min(
        choices,
        key=lambda scale: float(cross_entropy(logits * scale, labels, label_smoothing=smoothing)),
    )


def choose_by_held_out_classes(
    features: Features, train: Examples, held_out: Features, validation: Examples
) -> Choice:
    """In each contest, the statistics are fitted without some classes, which play the unknowns."""
    present = np.unique(validation.labels)
    if len(present) < 2:
        return Choice(FUSED, {})
    names, groups = np.unique(validation.groups, return_inverse=True)
    count, contests = min(MAX_CONTESTS, len(present)), []
    for start in range(count):
        kept = ~np.isin(train.labels, present[start::count])
        unknown = np.isin(validation.labels, present[start::count])
        known = train.take(kept)
        heads = ScoreHeads.fitted(features.take(kept), known.targets, known.groups)
        columns = [heads.names.index(name) for name in _CANDIDATES]
        scores = heads.table(held_out, ~unknown)[:, columns]
        contests.append(Contest(scores.numpy(), unknown, groups))

    return choose_score(_CANDIDATES, contests, classes_and_groups(contests, len(names)), _MARGIN)
