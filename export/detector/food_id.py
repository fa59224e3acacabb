"""FOOD-ID's two parts: prototypes, and a class-conditional normalizing flow (CCNF).

Li, Zhang, Zhou, Shi and Luo, "Out-of-Distribution Identification: Let Detector Tell Which I Am Not
Sure". The prototypes and their attractive-repulsive loss are equations 1 to 8. The flow and its
information-bottleneck loss are 10 to 16, with the sign, prior and constant that 15 omits.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from ood_edge.export.training.statistics import class_means, log_sum_exp

PROTOTYPES_A_CLASS = 5
ATTRACTIVE_SHARE = 0.5
MARGIN = 1.0
BETA = 1.0
NOISE = 0.2
"""In standard deviations of the flow's input."""

_BLOCKS = 4
_HIDDEN = 128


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


class _Coupling(nn.Module):
    """One half scales and shifts the other. Then a fixed rotation mixes them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._half = width // 2
        last = nn.Linear(_HIDDEN, 2 * (width - self._half))
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.net = nn.Sequential(nn.Linear(self._half, _HIDDEN), nn.ReLU(), last)
        self.rotation = nn.Buffer(torch.linalg.qr(torch.randn(width, width)).Q.contiguous())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        kept, moved = x[:, : self._half], x[:, self._half :]
        log_scale, shift = self.net(kept).chunk(2, dim=1)
        log_scale = 0.7 * log_scale.tanh()
        y = torch.cat([kept, moved * log_scale.exp() + shift], dim=1)
        return y @ self.rotation, log_scale.sum(dim=1)


class Flow(nn.Module):
    """x [boxes, width] -> z, in which each class is a unit Gaussian; and log |det dz/dx|."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Coupling(width) for _ in range(_BLOCKS))
        self.means = nn.Parameter(torch.zeros(class_count, width))
        self.log_prior = nn.Buffer(torch.zeros(class_count))

    @torch.no_grad()
    def start_from(self, x: Tensor, labels: Tensor) -> None:
        """Set the prior to the classes' shares, and each mean to where its class already lies."""
        counts = labels.bincount(minlength=len(self.means)).clamp(min=1)
        self.log_prior.copy_((counts / counts.sum()).log())
        self.means.copy_(class_means(self(x)[0], labels, len(self.means)))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        log_dets = []
        for block in self.blocks:
            x, log_det = block(x)
            log_dets.append(log_det)
        return x, torch.stack(log_dets).sum(dim=0)

    def log_joint(self, x: Tensor) -> Tensor:
        """log p(x, y): [boxes, classes]."""
        z, log_det = self(x)
        offsets = z[:, None] - self.means
        constant = z.shape[1] / 2 * math.log(2 * math.pi)
        return self.log_prior - (offsets * offsets).sum(dim=2) / 2 + log_det[:, None] - constant

    def loss(self, x: Tensor, labels: Tensor, noise: float = NOISE) -> Tensor:
        """L_X / width - beta L_Y."""
        joint = self.log_joint(x + noise * torch.randn_like(x))
        return -log_sum_exp(joint).mean() / x.shape[1] + BETA * cross_entropy(joint, labels)


class Projection(nn.Module):
    """Principal components, scaled so that each class is about as wide as a unit Gaussian."""

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(width))
        self.axes = nn.Buffer(torch.zeros(width, components))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.centre.copy_(features.mean(dim=0))
        centred = (features - self.centre).double()
        axes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -self.axes.shape[1] :]
        means = class_means(centred, labels, int(labels.max()) + 1)
        spread = ((centred - means[labels]) @ axes).square().mean(dim=0).sqrt()
        self.axes.copy_(axes / spread.clamp(min=0.01 * float(spread.max()) + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.axes
