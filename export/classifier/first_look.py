"""A small network that settles the easy frames, so that the ViT sees only the others."""

from collections.abc import Sequence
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
    """A backbone's features of whole images, each [images, width]."""

    middle: Tensor
    final: Tensor
    for_labels: Tensor
    """Of unit length."""

    def take(self, rows: np.ndarray) -> "Pooled":
        return Pooled(*(part[rows] for part in self))


class QuickHeads(nn.Module):
    """`Pooled` -> logits and the `fused` score. They fit quickly enough to be cross-validated."""

    def __init__(self, class_count: int, widths: Sequence[int]) -> None:
        super().__init__()
        middle_width, final_width, labels_width = widths
        self.head = nn.Linear(labels_width, class_count).requires_grad_(False)
        self.middle = Mahalanobis(class_count, middle_width)
        self.final = ClassDistance(class_count, final_width)
        self.fusion = Fusion([FINAL, MIDDLE, AMBIGUITY])
        self.logit_scale = nn.Buffer(torch.ones(()))

    @classmethod
    def fitted(cls, features: Pooled, labels: Tensor, groups: np.ndarray) -> "QuickHeads":
        """Of the classes among `labels`. `fusion` and `logit_scale` need held-out images."""
        classes, labels = labels.unique(return_inverse=True)
        heads = cls(len(classes), [part.shape[1] for part in features])
        heads._fit_head(features.for_labels, labels)
        heads.middle.fit(features.middle, labels, RIDGE)
        heads.final.fit(features.final, labels, RIDGE)
        heads.final.fit_kinds(features.final, labels, groups)
        return heads

    def _fit_head(self, rows: Tensor, labels: Tensor) -> None:
        found = LogisticRegression(C=300, max_iter=1000).fit(rows, labels)
        for ours, theirs in ((self.head.weight, found.coef_), (self.head.bias, found.intercept_)):
            # Of two classes, only the second gets a row, and the first's logit is 0.
            ours.zero_()[-len(theirs) :] = torch.from_numpy(theirs)

    def raw(self, features: Pooled) -> tuple[Tensor, Tensor]:
        """The logits before `logit_scale`, and the scores before `fusion`."""
        middle, final, for_labels = features
        columns = [self.final(final), self.middle(middle), self.final.ambiguity(final)]
        return self.head(for_labels), torch.stack(columns, dim=1)

    def forward(self, features: Pooled) -> tuple[Tensor, Tensor]:
        logits, scores = self.raw(features)
        return logits * self.logit_scale, self.fusion(scores)


class FirstLook(nn.Module):
    """uint8 pixels [batch, height, width, 3] -> `OUTPUTS`."""

    def __init__(self, eye: ConvEye, heads: QuickHeads) -> None:
        super().__init__()
        self.eye, self.heads = eye, heads

    @classmethod
    def blank(cls, eye: ConvEye, class_count: int) -> "FirstLook":
        middle_width, final_width = eye.channels
        return cls(eye, QuickHeads(class_count, (middle_width, final_width, 2 * final_width)))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads(pooled(self.eye, pixels))


def pooled(eye: ConvEye, pixels: Tensor) -> Pooled:
    middle, final = eye(pixels.float().permute(0, 3, 1, 2))
    # A small animal hardly moves the means, but it shows in the peaks.
    means, peaks = final.mean(dim=(2, 3)), final.amax(dim=(2, 3))
    for_labels = torch.cat([normalize(means), normalize(peaks)], dim=1) / 2**0.5
    return Pooled(middle.mean(dim=(2, 3)), means, for_labels)
