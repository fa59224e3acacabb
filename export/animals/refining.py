"""Refining the finder on the user's empty frames, and on their boxes if they have any."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ood_edge.calibrate.data.samples import Sample
from ood_edge.export.animals.finder import Candidates, Refinement
from ood_edge.runtime.media.regions import WHOLE, Region, to_region
from ood_edge.runtime.results.categories import names_empty

_PENALTIES = (0.3, 0.03)
_GAIN_NEEDED = 0.1
"""The share of the loss, on frames that were left out, that a refinement must take away."""
_CANDIDATES = 24
_SURE_BOX = 0.5
_STEPS = 40
_FAR = 30.0


def refine(
    found: Candidates,
    samples: list[Sample],
    weights: Tensor,
    folds: Tensor,
    count: int,
    roi: Region | None,
) -> Refinement | None:
    """None if cross-validation shows no gain. What helps at one camera may harm at a new one."""
    found = Candidates(*(part[:, :_CANDIDATES].float() for part in found))
    pairs = zip(samples, found.centres, strict=True)
    marks = torch.stack([_marks(sample, centres, roi) for sample, centres in pairs])
    if not (marks > 0).any() or not (marks < 0).any():
        return None
    width = found.features.shape[2]
    trains = folds[:, None] != torch.arange(count + 1)
    sides = [(sign, marks == sign) for sign in (1, -1)]

    def losses(refinement: Refinement) -> Tensor:
        """[frames, sets]. Some animal patch must be found, and no other patch may be."""
        logits, total = refinement(found.logits, found.features), torch.zeros(trains.shape)
        for sign, own in sides:
            shares = weights * own.any(dim=1)
            best = logits.masked_fill(~own[:, None], -_FAR).amax(dim=2)
            total = total + softplus(-sign * best) * (shares / shares.sum())[:, None]
        return total * weights.sum() / 2

    def fitted(penalty: float) -> Refinement:
        refinement = Refinement(count, width)
        optimizer = torch.optim.LBFGS(
            refinement.parameters(), max_iter=_STEPS, line_search_fn="strong_wolfe"
        )

        def step() -> Tensor:
            optimizer.zero_grad()
            size = penalty * refinement.weight.square().sum() + refinement.bias.square().sum()
            loss = losses(refinement)[trains].sum() + size / 2
            loss.backward()
            return loss

        optimizer.step(step)
        return refinement.requires_grad_(False)

    def left_out_loss(refinement: Refinement) -> float:
        return float(losses(refinement.requires_grad_(False))[~trains].sum())

    best = min(map(fitted, _PENALTIES), key=left_out_loss)
    is_better = left_out_loss(best) < (1 - _GAIN_NEEDED) * left_out_loss(Refinement(count, width))
    return best if is_better else None


def _marks(sample: Sample, centres: Tensor, roi: Region | None) -> Tensor:
    """For each candidate: 1 if it may be the animal, and -1 if it cannot."""
    if names_empty(sample.label):
        return -torch.ones(len(centres))
    finds = sample.finds or ()
    if not finds or finds[0].confidence < _SURE_BOX:
        return torch.ones(len(centres))
    boxes = torch.from_numpy(to_region([find.xyxy for find in finds], roi or WHOLE))
    inside = (centres[:, None] >= boxes[:, :2]) & (centres[:, None] <= boxes[:, 2:])
    return torch.where(inside.all(dim=2).any(dim=1), 1.0, -1.0)
