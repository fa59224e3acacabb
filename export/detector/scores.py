"""The scores of a detector's boxes, written once. Higher always means stranger."""

import math
from collections.abc import Sequence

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
FUSED_MEMBERS = ("confidence", "class_entropy", "prototype", "mahalanobis")

FLOW_WIDTH = 64
RIDGE = 0.5
"""Without it, distances rest on directions so narrow that INT8's noise fills them."""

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


class BoxScores(nn.Module):
    """Descriptors [boxes, width] -> scores [boxes, len(SCORE_NAMES)].

    A descriptor is a box's class probabilities, then its pooled features from each of the
    pyramid's levels, then from each of the backbone's depths.
    """

    def __init__(
        self,
        class_count: int,
        levels: int,
        width: int,
        channels: list[int],
        fused: Sequence[str] = FUSED_MEMBERS,
    ) -> None:
        super().__init__()
        self._fused = [PLAIN.index(name) for name in fused]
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
        members = torch.stack([standard[:, column] for column in self._fused])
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
