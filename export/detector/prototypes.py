"""FOOD-ID's prototypes, and its attractive-repulsive loss.

Li, Zhang, Zhou, Shi and Luo, "Out-of-Distribution Identification: Let Detector Tell Which I Am Not
Sure", equations 1 to 8.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

PROTOTYPES_A_CLASS = 5
ATTRACTIVE_SHARE = 0.5
MARGIN = 1.0


class Prototypes(nn.Module):
    """Unit vectors for each scale and class. Features are unit too: [scales, boxes, width]."""

    vectors: Tensor

    def __init__(
        self, scales: int, classes: int, width: int, count: int = PROTOTYPES_A_CLASS
    ) -> None:
        super().__init__()
        self.vectors = nn.Buffer(normalize(torch.randn(scales, classes, count, width), dim=3))

    def _cosines(self, features: Tensor) -> Tensor:
        """[scales, boxes, classes, count]"""
        cosines = features @ self.vectors.flatten(1, 2).transpose(1, 2)
        return cosines.unflatten(2, self.vectors.shape[1:3])

    def distances(self, features: Tensor) -> Tensor:
        """To each class's nearest prototype: [scales, boxes, classes]."""
        return (2 - 2 * self._cosines(features).amax(dim=3)).clamp(min=1e-6).sqrt()

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor) -> None:
        """Add each feature to its class's nearest prototype, weighted by how near it is.

        The weight is exp(cosine - the best cosine among the features that go to that prototype).
        """
        _, classes, count, _ = self.vectors.shape
        cosine, nearest = self._cosines(features)[:, torch.arange(len(labels)), labels].max(dim=2)
        weights = one_hot(labels * count + nearest, classes * count) * cosine.exp()[..., None]
        weights = weights / weights.amax(dim=1, keepdim=True).clamp(min=1e-12)
        pulls = (weights.transpose(1, 2) @ features).unflatten(1, (classes, count))
        # A new tensor, since this step's loss still needs the old one for its gradient.
        self.vectors = normalize(self.vectors + pulls, dim=3)

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """The mean over boxes and scales. With one class, nothing repels."""
        distances = self.distances(features)
        own = one_hot(labels, distances.shape[2]).bool()
        positive, negative = distances[:, own], distances.masked_fill(own, torch.inf).amin(dim=2)
        repulsive = (positive - negative + MARGIN).relu()
        return (ATTRACTIVE_SHARE * positive + (1 - ATTRACTIVE_SHARE) * repulsive).mean()
