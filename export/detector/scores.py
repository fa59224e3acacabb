"""Every score in a detector's graphs, written once. Higher always means stranger."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.export.detector.boxes import top_class
from ood_edge.export.detector.food_id import Flow, Projection, Prototypes
from ood_edge.export.training.score_selection import FUSED
from ood_edge.export.training.statistics import Mahalanobis, Standardiser, log_sum_exp

PLAIN = (
    "confidence",
    "class_entropy",
    "prototype",
    "flow_entropy",
    "flow_likelihood",
    "mahalanobis",
)
FOOD_ID = "food_id"
SCORE_NAMES = [*PLAIN, FOOD_ID, FUSED]
FUSED_MEMBERS = ("confidence", "mahalanobis")

FLOW_WIDTH = 64
RIDGE = 0.5
"""Without it, distances rest on directions so narrow that INT8's noise fills them."""

_DEPTH_SOFTNESS = 2.0
_BOX_HANDICAP = 0.5
"""Most new defects get no box, so the frame score gets more of the review rate than boxes do."""
_FUSED_DISAGREEMENT = 1.0
"""In standard deviations."""
_LEAST_ENTROPY = 1e-30
"""Always a clamp: the exporter drops a sum with so small a number."""


def log_entropy(log_weights: Tensor) -> Tensor:
    """Of the distribution that `log_weights` are proportional to. Most are nearly zero."""
    log_shares = log_weights - log_sum_exp(log_weights)[:, None]
    return (-log_shares.exp() * log_shares).sum(dim=1).clamp(min=_LEAST_ENTROPY).log()


class FrameScore(nn.Module):
    """How strange a whole frame is, box or no box: a soft maximum over the backbone's depths.

    Each depth gives Mahalanobis++ on the roots of its channels' means and deviations, with
    frames classed by what they show. New textures show early, and new objects late.
    """

    def __init__(self, class_count: int, channels: list[int]) -> None:
        super().__init__()
        self._widths = [2 * count for count in channels]
        self.distances = nn.ModuleList(
            Mahalanobis(class_count + 1, width) for width in self._widths
        )
        self.by_depth, self.overall = Standardiser(len(channels)), Standardiser(1)

    @staticmethod
    def describe(depths: list[Tensor]) -> Tensor:
        """[batch, channels, rows, columns] each -> [batch, width]."""
        parts = []
        for depth in depths:
            values = depth.flatten(2)
            mean = values.mean(dim=2)
            # A norm takes one pass over the values, and keeps no squares.
            power = torch.linalg.vector_norm(values, dim=2) ** 2 / values.shape[2]
            parts += [mean, ((power - mean * mean).relu() + 1e-6).sqrt()]
        moments = torch.cat(parts, dim=1)
        return moments / (moments.abs() + 1e-3).sqrt()

    def _distances(self, described: Tensor) -> Tensor:
        parts = zip(self.distances, described.split(self._widths, dim=1), strict=True)
        return torch.stack([distance(part) for distance, part in parts], dim=1)

    def fit(self, train: Tensor, labels: Tensor, validation: Tensor) -> None:
        for distance, part in zip(self.distances, train.split(self._widths, dim=1), strict=True):
            assert isinstance(distance, Mahalanobis)
            distance.fit(part, labels, RIDGE)
        distances = self._distances(validation)
        self.by_depth.fit(distances)
        self.overall.fit(self._combined(distances))

    def _combined(self, distances: Tensor) -> Tensor:
        return log_sum_exp(self.by_depth(distances) / _DEPTH_SOFTNESS)[:, None]

    def forward(self, described: Tensor) -> Tensor:
        return self.overall(self._combined(self._distances(described)))


class BoxScores(nn.Module):
    """Descriptors [boxes, width] -> scores [boxes, len(SCORE_NAMES)].

    A descriptor is a box's class probabilities, then its pooled features from each of the
    pyramid's levels, then from each of the backbone's depths.
    """

    def __init__(self, class_count: int, levels: int, width: int, channels: list[int]) -> None:
        super().__init__()
        self._levels, self._widths = levels, [class_count, levels * width, *channels]
        self.prototypes = Prototypes(levels, class_count, width)
        self.projection = Projection(levels * width, FLOW_WIDTH)
        self.flow = Flow(FLOW_WIDTH, class_count)
        self.distances = nn.ModuleList(Mahalanobis(class_count, count) for count in channels)
        self.members, self.overall = Standardiser(len(PLAIN)), Standardiser(len(SCORE_NAMES))

    def split(self, descriptors: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Probabilities, unit features [boxes, levels, width], and the depths' features."""
        probabilities, pooled, *depths = descriptors.split(self._widths, dim=1)
        return probabilities, normalize(pooled.unflatten(1, (self._levels, -1)), dim=2), depths

    def _plain(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """The `PLAIN` scores, and 1 where the flow prefers another class than the detector."""
        probabilities, unit, depths = self.split(descriptors)
        own = top_class(probabilities)
        joint = self.flow.log_joint(self.projection(unit.flatten(1)))
        distances = [
            distance.to_classes(part)  # type: ignore[operator]
            for distance, part in zip(self.distances, depths, strict=True)
        ]
        scores = [
            1 - probabilities.amax(dim=1),
            log_entropy(probabilities.clamp(min=_LEAST_ENTROPY).log()),
            (self.prototypes.distances(unit.transpose(0, 1)).mean(dim=0) * own).sum(dim=1),
            log_entropy(joint),
            -log_sum_exp(joint) / FLOW_WIDTH,
            (torch.stack(distances).mean(dim=0) * own).sum(dim=1),
        ]
        return torch.stack(scores, dim=1), 1 - (top_class(joint) * own).amax(dim=1)

    def _all(self, plain: Tensor, disagrees: Tensor) -> Tensor:
        # The paper's rule. The offset is the whole range of the log entropy: so a disagreement
        # outranks any entropy, yet stays finite, and no review rate is out of reach.
        span = math.log(self._widths[0] / _LEAST_ENTROPY)
        food_id = plain[:, PLAIN.index("flow_entropy")] + span * disagrees
        standard = self.members(plain)
        members = torch.stack([standard[:, PLAIN.index(name)] for name in FUSED_MEMBERS])
        fused = members.mean(dim=0) + _FUSED_DISAGREEMENT * disagrees
        return torch.cat([plain, food_id[:, None], fused[:, None]], dim=1)

    def standardise(self, frames: list[Tensor]) -> None:
        """Put each score's largest value in a known frame on the frame score's scale."""
        plain, disagrees = self._plain(torch.cat(frames))
        self.members.fit(plain)
        by_frame = self._all(plain, disagrees).split([len(frame) for frame in frames])
        self.overall.fit(torch.stack([scores.amax(dim=0) for scores in by_frame]))

    def forward(self, descriptors: Tensor) -> Tensor:
        return self.overall(self._all(*self._plain(descriptors))) - _BOX_HANDICAP
