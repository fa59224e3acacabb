"""From an eye's maps to one row of numbers for each patch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

_EVENNESS = 0.75
"""At 1, faint and bold patches count alike, and so does dust on the background."""


def texture_rows(fine: Tensor, coarse: Tensor) -> Tensor:
    """One image's maps at strides 4 and 8 -> [patches, width], at stride 8, row by row."""
    parts = []
    for features in (avg_pool2d(fine, 2), coarse):
        # Two small steps blur by 1-2-1, so that a shift of a few pixels changes little.
        blurred = avg_pool2d(avg_pool2d(features, 2, 1, 1, count_include_pad=False), 2, 1)
        rows = blurred[0].flatten(1).T
        parts.append(
            rows / (rows * rows).sum(dim=1, keepdim=True).clamp(min=1e-6) ** (_EVENNESS / 2)
        )
    return torch.cat(parts, dim=1)


def structure_rows(tokens: Tensor) -> Tensor:
    """One image's map from a ViT -> [patches, width], row by row."""
    return normalize(tokens[0].flatten(1).T)


class Projection(nn.Module):
    """[patches, width] -> [patches, kept + 1], on a scale where known patches vary by 1 in all.

    It keeps the principal components, the largest first. The last column is the length of all
    that they leave out, so that a flaw cannot hide there.
    """

    def __init__(self, width: int, kept: int) -> None:
        super().__init__()
        self.centre, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(()))
        self.axes = nn.Buffer(torch.zeros(width, kept))

    def fit(self, rows: Tensor) -> None:
        variances, axes = torch.linalg.eigh(torch.cov(rows.T.double()))
        self.centre.copy_(rows.mean(dim=0))
        self.scale.copy_(variances.sum().clamp(min=1e-6).rsqrt())
        self.axes.copy_(axes.flip(1)[:, : self.axes.shape[1]])

    def forward(self, rows: Tensor) -> Tensor:
        centred = (rows - self.centre) * self.scale
        kept = centred @ self.axes
        left_out = (centred * centred).sum(dim=1) - (kept * kept).sum(dim=1)
        return torch.cat([kept, left_out.clamp(min=1e-6).sqrt()[:, None]], dim=1)
