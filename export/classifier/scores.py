"""Every score in the classifier's graph, written once. Higher always means stranger."""

import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.classifier.network import Features
from ood_edge.export.statistics import Mahalanobis, balanced_subset, log_sum_exp, nearest_gain

FINAL, MIDDLE, RELATIVE = "mahalanobis", "mahalanobis_middle", "mahalanobis_relative"
KNN, PATCH, FUSED = "knn", "patch", "fused"
LOGIT_SCORES = ("max_softmax", "energy")

KNN_NEIGHBOURS = 5
KNN_BANK_SIZE = 3000
PATCH_CENTRES = 256
RIDGE = 2.0
"""Directions in which known images hardly vary hold more noise than news, above all in INT8."""
PATCH_RIDGE = 0.1
BACKSTOP_HANDICAP = 3.0
"""In standard deviations."""


def max_softmax(logits: Tensor) -> Tensor:
    """1 - max softmax (Hendrycks and Gimpel, 2017)."""
    return 1 - logits.softmax(dim=1).amax(dim=1)


def energy(logits: Tensor) -> Tensor:
    """-log sum exp(logits) (Liu et al., 2020)."""
    return -log_sum_exp(logits)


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
        kinds = MiniBatchKMeans(count, random_state=0, compute_labels=False)
        centres = torch.from_numpy(kinds.fit(self.space.whiten(patches).numpy()).cluster_centers_)
        self.centres.copy_(centres[torch.arange(PATCH_CENTRES) % count])

    def forward(self, patches: Tensor) -> Tensor:
        """[batch, patches, width] -> [batch]"""
        white = self.space.whiten(patches.flatten(0, 1))
        squares = (white * white).sum(dim=1) + nearest_gain(white, self.centres)
        return (squares.reshape(patches.shape[:2]).amax(dim=1).clamp(min=0) + 1).log()


class Fusion(nn.Module):
    """A soft maximum of the `leads`' sum and each of the `backstops`, all standardised.

    A backstop has a handicap, so it counts only where it is extreme. On equal terms, it would
    raise false alarms at every change of light or background.
    """

    def __init__(self, names: list[str], leads: list[str], backstops: list[str]) -> None:
        super().__init__()
        self.members = [*leads, *backstops]
        self._terms = [leads, *([name] for name in backstops)]
        self._names = names
        self.weights = nn.Buffer(torch.zeros(len(names), len(self._terms)))
        self.shift = nn.Buffer(torch.zeros(len(self._terms)))

    def fit(self, known: Tensor) -> None:
        """Standardise on held-out known images' scores, whose first columns are `names`."""
        known = known[:, : len(self._names)]
        spread = known.std(dim=0, correction=0).clamp(min=0.01 * known.mean(dim=0).abs() + 1e-5)
        used = torch.tensor([[name in term for term in self._terms] for name in self._names])
        weights = used / spread[:, None]
        # On a handful of images, two leads can cancel by chance.
        self.weights.copy_(weights / (known @ weights).std(dim=0, correction=0).clamp(min=0.5))
        self.shift.copy_(-(known @ self.weights).mean(dim=0))
        self.shift[1:] -= BACKSTOP_HANDICAP

    def forward(self, scores: Tensor) -> Tensor:
        return log_sum_exp(scores @ self.weights + self.shift)


def score_names(class_count: int) -> list[str]:
    return [FINAL, MIDDLE, RELATIVE if class_count > 1 else PATCH, KNN, *LOGIT_SCORES, FUSED]


class ScoreHeads(nn.Module):
    """`Features` -> scores [batch, len(names)]."""

    def __init__(self, class_count: int, width: int, images: int) -> None:
        super().__init__()
        self.names = score_names(class_count)
        self.final, self.middle = (Mahalanobis(class_count, width) for _ in range(2))
        self.knn = CosineKnn(min(images, KNN_BANK_SIZE), width)
        self.patch = PatchDistance(width) if PATCH in self.names else None
        leads = [FINAL, RELATIVE] if self.patch is None else [PATCH]
        backstops = [name for name in (FINAL, MIDDLE) if name not in leads]
        self.fusion = Fusion(self.names[:-1], leads, backstops)

    @classmethod
    def fitted(cls, features: Features, labels: Tensor) -> "ScoreHeads":
        """Fit everything but `patch` and `fusion`."""
        classes, labels = labels.unique(return_inverse=True)
        heads = cls(len(classes), features.final.shape[1], len(labels))
        heads.final.fit(features.final, labels, RIDGE)
        heads.middle.fit(features.middle.mean(dim=1), labels, RIDGE)
        heads.knn.fit(features.final, labels)
        return heads

    def forward(self, features: Features) -> Tensor:
        logits, _, final, middle = features
        columns = [
            self.final(final),
            self.middle(middle.mean(dim=1)),
            self.final.relative(final) if self.patch is None else self.patch(middle),
            self.knn(final),
            max_softmax(logits),
            energy(logits),
        ]
        return torch.stack([*columns, self.fusion(torch.stack(columns, dim=1))], dim=1)

    def table(self, features: Features) -> Tensor:
        """`forward` for any number of images, a few at a time."""
        starts = range(0, len(features.logits), 32)
        return torch.cat([self(features.take(slice(start, start + 32))) for start in starts])
