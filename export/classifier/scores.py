"""Every score in the classifier's graph, written once. Higher always means stranger."""

import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.classifier.vit import Features
from ood_edge.export.training.score_selection import FUSED
from ood_edge.export.training.statistics import (
    Mahalanobis,
    Standardiser,
    balanced_subset,
    log_sum_exp,
    nearest_gain,
)
from ood_edge.runtime.predictors.classifier import PATCH

FINAL, MIDDLE, AMBIGUITY = "mahalanobis", "mahalanobis_middle", "ambiguity"
KNN = "knn"
LOGIT_SCORES = ("max_softmax", "energy")

MOST_KINDS, GROUPS_PER_KIND = 8, 30
KNN_NEIGHBOURS = 5
KNN_BANK_SIZE = 3000
PATCH_CENTRES = 256
RIDGE = 2.0
"""Directions in which known images hardly vary hold more noise than news, above all in INT8."""
PATCH_RIDGE = 0.1
AMBIGUITY_WEIGHT, AMBIGUITY_CAP = 0.75, 2.0
HANDICAPS = {FINAL: 2.0, PATCH: 3.0}
"""How many standard deviations a backstop starts behind each lead."""


def max_softmax(logits: Tensor) -> Tensor:
    """1 - max softmax (Hendrycks and Gimpel, 2017)."""
    return 1 - logits.softmax(dim=1).amax(dim=1)


def energy(logits: Tensor) -> Tensor:
    """-log sum exp(logits) (Liu et al., 2020)."""
    return -log_sum_exp(logits)


class ClassDistance(Mahalanobis):
    """Mahalanobis++ to the nearest kind of a class, such as its day or its night pictures."""

    def __init__(self, class_count: int, width: int) -> None:
        super().__init__(class_count, width)
        self.kinds = nn.Buffer(torch.zeros(class_count, MOST_KINDS, width))

    def fit_kinds(self, features: Tensor, labels: Tensor, groups: np.ndarray) -> None:
        """After `fit`. Kinds are counted by groups, or each burst would become one."""
        self.kinds.copy_(self.means[:, None])
        for label, kinds in enumerate(self.kinds):
            own = labels == label
            count = min(MOST_KINDS, len(np.unique(groups[own.numpy()])) // GROUPS_PER_KIND)
            if count > 1:
                centres = _k_means(normalize(features[own]), count, MOST_KINDS)
                kinds.copy_((centres - self.centre) @ self.whitening)

    def forward(self, features: Tensor) -> Tensor:
        return _log_distance(self.whiten(features), self.kinds.flatten(0, 1))

    def ambiguity(self, features: Tensor) -> Tensor:
        """1 - how far the image goes from the centre of all classes towards any one of them.

        It is near 0 for a typical member of a class, and 1 at the centre.
        """
        lengths = (self.means * self.means).sum(dim=1).clamp(min=1e-6)
        return 1 - (self.whiten(features) @ self.means.T / lengths).amax(dim=1)


def _k_means(rows: Tensor, count: int, repeated_to: int) -> Tensor:
    found = MiniBatchKMeans(count, random_state=0, compute_labels=False).fit(rows.numpy())
    return torch.from_numpy(found.cluster_centers_)[torch.arange(repeated_to) % count]


def _log_distance(rows: Tensor, centres: Tensor) -> Tensor:
    """log(1 + the squared distance from each row to its nearest centre)"""
    return (((rows * rows).sum(dim=1) + nearest_gain(rows, centres)).clamp(min=0) + 1).log()


class CosineKnn(nn.Module):
    """1 - the cosine to the k-th nearest training image (Sun et al., 2022)."""

    def __init__(self, bank_size: int, width: int) -> None:
        super().__init__()
        self.bank = nn.Buffer(torch.zeros(width, bank_size))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.bank.copy_(normalize(features[balanced_subset(labels.numpy(), self.bank.shape[1])]).T)

    def forward(self, features: Tensor) -> Tensor:
        nearest = (normalize(features) @ self.bank).topk(min(KNN_NEIGHBOURS, self.bank.shape[1]))
        return 1 - nearest.values[:, -1]


class PatchDistance(nn.Module):
    """The log distance from an image's strangest patch to the nearest kind of training patch.

    After PatchCore (Roth et al., 2022). Once patches are whitened, a few k-means centres do the
    work of its memory bank.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.space = Mahalanobis(1, width)
        self.centres = nn.Buffer(torch.zeros(PATCH_CENTRES, width))

    def fit(self, patches: Tensor) -> None:
        """`patches` is [count, width]."""
        self.space.fit(patches, torch.zeros(len(patches), dtype=torch.long), PATCH_RIDGE)
        count = min(PATCH_CENTRES, len(patches))
        self.centres.copy_(_k_means(self.space.whiten(patches), count, PATCH_CENTRES))

    def forward(self, patches: Tensor) -> Tensor:
        """[batch, patches, width] -> [batch]"""
        distances = _log_distance(self.space.whiten(patches.flatten(0, 1)), self.centres)
        return distances.reshape(patches.shape[:2]).amax(dim=1)


class Fusion(nn.Module):
    """A soft maximum of a lead and its backstops, all standardised.

    Ambiguity can add to the lead, but never take from it: a look-alike leans hard towards one
    class, and is still far from it. A backstop has a handicap, so it counts only where it is
    extreme. On equal terms, it would raise false alarms at every change of light or background.
    """

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self._names = names
        self.members = [PATCH, FINAL, MIDDLE] if PATCH in names else [FINAL, AMBIGUITY, MIDDLE]
        self.standard = Standardiser(len(names))

    def fit(self, known: Tensor) -> None:
        """Standardise on held-out known images' scores, whose first columns are `names`."""
        self.standard.fit(known[:, : len(self._names)])

    def forward(self, scores: Tensor) -> Tensor:
        standard = self.standard(scores[:, : len(self._names)])
        columns = {name: standard[:, self._names.index(name)] for name in self.members}
        lead, handicap = columns.pop(self.members[0]), HANDICAPS[self.members[0]]
        if AMBIGUITY in columns:
            lead = lead + AMBIGUITY_WEIGHT * columns.pop(AMBIGUITY).clamp(0.0, AMBIGUITY_CAP)
        backstops = [column - handicap for column in columns.values()]
        return log_sum_exp(torch.stack([lead, *backstops], dim=1))


def score_names(one_class: bool) -> list[str]:
    return [FINAL, MIDDLE, PATCH if one_class else AMBIGUITY, KNN, *LOGIT_SCORES, FUSED]


class ScoreHeads(nn.Module):
    """`Features` -> scores [batch, len(names)]."""

    def __init__(self, class_count: int, width: int, images: int, patches: bool) -> None:
        super().__init__()
        self.names = score_names(patches)
        self.final, self.middle = ClassDistance(class_count, width), Mahalanobis(class_count, width)
        self.knn = CosineKnn(min(images, KNN_BANK_SIZE), width)
        self.patch = PatchDistance(width) if patches else None
        self.fusion = Fusion(self.names[:-1])

    @classmethod
    def fitted(
        cls, features: Features, labels: Tensor, groups: np.ndarray, patches: bool = False
    ) -> "ScoreHeads":
        """Fit everything but `patch` and `fusion`."""
        classes, labels = labels.unique(return_inverse=True)
        heads = cls(len(classes), features.final.shape[1], len(labels), patches)
        heads.final.fit(features.final, labels, RIDGE)
        heads.final.fit_kinds(features.final, labels, groups)
        heads.middle.fit(features.middle.mean(dim=1), labels, RIDGE)
        heads.knn.fit(features.final, labels)
        return heads

    def forward(self, features: Features) -> Tensor:
        logits, _, final, middle = features
        columns = [
            self.final(final),
            self.middle(middle.mean(dim=1)),
            self.final.ambiguity(final) if self.patch is None else self.patch(middle),
            self.knn(final),
            max_softmax(logits),
            energy(logits),
        ]
        return torch.stack([*columns, self.fusion(torch.stack(columns, dim=1))], dim=1)

    def table(self, held_out: Features, known: np.ndarray) -> Tensor:
        """`forward` for any number of images, with `fusion` fitted to those that are `known`."""
        starts = range(0, len(known), 32)
        table = torch.cat([self(held_out.take(slice(start, start + 32))) for start in starts])
        self.fusion.fit(table[known])
        table[:, -1] = self.fusion(table)
        return table
