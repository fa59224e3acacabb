"""Every score in the classifier's graph, written once. Higher always means stranger."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.classifier.network import Features
from ood_edge.export.statistics import Mahalanobis, balanced_subset, log_sum_exp

KNN_NEIGHBOURS = 5
KNN_BANK_SIZE = 3000
MAHALANOBIS_NAMES = {
    "final": "mahalanobis",
    "middle": "mahalanobis_middle",
    "tuned": "mahalanobis_tuned",
}
FUSED = "fused"
FUSABLE = ("mahalanobis", "mahalanobis_middle", "knn")

_LEFT_OUT = -1e4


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


class Fusion(nn.Module):
    """log sum exp of standardised `FUSABLE` scores: a soft maximum, so any member can object."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Buffer(torch.ones(len(FUSABLE)))
        self.shift = nn.Buffer(torch.zeros(len(FUSABLE)))

    def fit(self, known: Tensor, members: tuple[str, ...]) -> None:
        """Standardise on the scores of held-out known images, and use only `members`."""
        known = known[:, : len(FUSABLE)]
        used = torch.tensor([name in members for name in FUSABLE])
        spread = known.std(dim=0, correction=0).clamp(min=0.01 * known.mean(dim=0).abs() + 1e-5)
        self.scale.copy_(used / spread)
        self.shift.copy_(torch.where(used, -known.mean(dim=0) / spread, _LEFT_OUT))

    def forward(self, scores: Tensor) -> Tensor:
        return log_sum_exp(scores[:, : len(FUSABLE)] * self.scale + self.shift)


def score_names(with_tuned: bool) -> list[str]:
    tuned = [MAHALANOBIS_NAMES["tuned"]] if with_tuned else []
    return [*FUSABLE, *tuned, "max_softmax", "energy", FUSED]


class ScoreHeads(nn.Module):
    """`Features` -> scores [batch, len(names)]."""

    def __init__(self, class_count: int, width: int, images: int, with_tuned: bool) -> None:
        super().__init__()
        self.names = score_names(with_tuned)
        used = [feature for feature, score in MAHALANOBIS_NAMES.items() if score in self.names]
        self.distances = nn.ModuleDict({name: Mahalanobis(class_count, width) for name in used})
        self.knn = CosineKnn(min(images, KNN_BANK_SIZE), width)
        self.fusion = Fusion()

    @classmethod
    def fitted(cls, features: Features, labels: Tensor) -> "ScoreHeads":
        """Fit everything but the fusion."""
        final = features.by_name["final"]
        classes, labels = labels.unique(return_inverse=True)
        heads = cls(len(classes), final.shape[1], len(final), "tuned" in features.by_name)
        for name, distance in heads.distances.items():
            assert isinstance(distance, Mahalanobis)
            distance.fit(features.by_name[name], labels)
        heads.knn.fit(final, labels)
        return heads

    def forward(self, features: Features) -> Tensor:
        scores = {
            MAHALANOBIS_NAMES[name]: distance(features.by_name[name])
            for name, distance in self.distances.items()
        }
        scores["knn"] = self.knn(features.by_name["final"])
        scores["max_softmax"] = max_softmax(features.logits)
        scores["energy"] = energy(features.logits)
        scores[FUSED] = self.fusion(torch.stack([scores[name] for name in FUSABLE], dim=1))
        return torch.stack([scores[name] for name in self.names], dim=1)

    def table(self, features: Features) -> Tensor:
        """`forward` for any number of images, a few at a time."""
        starts = range(0, len(features.logits), 32)
        return torch.cat([self(features.take(slice(start, start + 32))) for start in starts])
