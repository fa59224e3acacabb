"""The convolutions in front of a one-stage head's predictions."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ood_edge.export.detector.design import Design


class Tower(nn.Module):
    """Convolutions that the levels share, with a batch norm for each level, as in RTMDet.

    Unlike torchvision's group norm, that folds into the weights, so it costs nothing and quantises.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        width, self._depth = design.width, design.head_depth
        self._sides = [-(-design.size_px // stride) for stride in design.strides_px]
        self.convs: Any = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(self._depth)
        )
        self.norms: Any = nn.ModuleList(
            nn.BatchNorm2d(width) for _ in range(self._depth * len(self._sides))
        )

    def forward(self, level: Tensor) -> Tensor:
        first = self._sides.index(level.shape[-1]) * self._depth
        for number in range(first, first + self._depth):
            level = self.norms[number](self.convs[number % len(self.convs)](level)).relu()
        return level

    def fold(self) -> None:
        """Give each level its own convolutions, since no norm can fold into a shared one."""
        self.convs = nn.ModuleList(
            fuse_conv_bn_eval(self.convs[number % self._depth], norm)
            for number, norm in enumerate(self.norms)
        )
        self.norms = nn.ModuleList(nn.Identity() for _ in self.norms)
