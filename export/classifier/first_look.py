"""A small network that settles the easy frames, so that the ViT sees only the others."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.classifier.scores import AMBIGUITY, FINAL, MIDDLE, RIDGE, ClassDistance, Fusion
from ood_edge.export.patches.eyes import ConvEye
from ood_edge.export.training.statistics import Mahalanobis

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STRIDES_PX = (16, 32)
OUTPUTS = ["logits", "score"]


class Pooled(NamedTuple):
    """A backbone's features of whole images, [images, width], from two depths."""

    middle: Tensor
    final: Tensor

    def take(self, rows: np.ndarray) -> "Pooled":
        return Pooled(self.middle[rows], self.final[rows])


class QuickHeads(nn.Module):
    """`Pooled` -> logits and the `fused` score. They fit quickly enough to be cross-validated."""

    def __init__(self, class_count: int, middle_width: int, final_width: int) -> None:
        super().__init__()
        self.head = nn.Linear(final_width, class_count).requires_grad_(False)
        self.middle = Mahalanobis(class_count, middle_width)
        self.final = ClassDistance(class_count, final_width)
        self.fusion = Fusion([FINAL, MIDDLE, AMBIGUITY])
        self.logit_scale = nn.Buffer(torch.ones(()))

    @classmethod
    def fitted(cls, features: Pooled, labels: Tensor, groups: np.ndarray) -> "QuickHeads":
        """Of the classes among `labels`. `fusion` and `logit_scale` need held-out images."""
        classes, labels = labels.unique(return_inverse=True)
        heads = cls(len(classes), features.middle.shape[1], features.final.shape[1])
        heads._fit_head(features.final, labels)
        heads.middle.fit(features.middle, labels, RIDGE)
        heads.final.fit(features.final, labels, RIDGE)
        heads.final.fit_kinds(features.final, labels, groups)
        return heads

    def _fit_head(self, final: Tensor, labels: Tensor) -> None:
        found = LogisticRegression(C=300, max_iter=1000).fit(normalize(final), labels)
        for ours, theirs in ((self.head.weight, found.coef_), (self.head.bias, found.intercept_)):
            # Of two classes, only the second gets a row, and the first's logit is 0.
            ours.zero_()[-len(theirs) :] = torch.from_numpy(theirs)

    def raw(self, features: Pooled) -> tuple[Tensor, Tensor]:
        """The logits before `logit_scale`, and the scores before `fusion`."""
        middle, final = features
        columns = [self.final(final), self.middle(middle), self.final.ambiguity(final)]
        return self.head(normalize(final)), torch.stack(columns, dim=1)

    def forward(self, features: Pooled) -> tuple[Tensor, Tensor]:
        logits, scores = self.raw(features)
        return logits * self.logit_scale, self.fusion(scores)


class FirstLook(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> `OUTPUTS`."""

    def __init__(self, eye: ConvEye, heads: QuickHeads) -> None:
        super().__init__()
        self.eye, self.heads = eye, heads

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads(pooled(self.eye, pixels))


def pooled(eye: ConvEye, pixels: Tensor) -> Pooled:
    maps = eye(pixels.float().permute(0, 3, 1, 2))
    return Pooled(*(one.mean(dim=(2, 3)) for one in maps))
