"""A timm backbone under a feature pyramid."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork

from ood_edge.export.detector.architecture import DEPTH_STRIDES, DetectorArchitecture
from ood_edge.export.training.pretrained import Pretrained, TakesPixels
from ood_edge.runtime.errors import OodEdgeError


def load_backbone(source: Pretrained) -> Any:
    unsuitable = OodEdgeError(
        f"--backbone {source.name} is not a convolutional network with features at strides 4 to "
        "32, which the pyramid needs. Choose one such as resnet18.a1_in1k."
    )
    try:
        blank = timm.create_model(source.name, features_only=True, **source.arguments).eval()
        shapes = [tuple(part.shape[2:]) for part in blank(torch.zeros(1, 3, 64, 64))[-4:]]
    except (RuntimeError, AssertionError, TypeError) as error:
        raise unsuitable from error
    if shapes != [(64 // stride,) * 2 for stride in DEPTH_STRIDES]:
        raise unsuitable
    return source.create(features_only=True)


class Pyramid(TakesPixels):
    """uint8 pixels [batch, height, width, 3] -> the backbone's depths, and the pyramid's levels."""

    def __init__(self, architecture: DetectorArchitecture, backbone: Any = None) -> None:
        super().__init__(architecture)
        if backbone is None:
            backbone = timm.create_model(
                architecture.name, features_only=True, **architecture.arguments
            )
        self.backbone = backbone
        self.channels: list[int] = backbone.feature_info.channels()[-4:]
        self._first = DEPTH_STRIDES.index(architecture.strides_px[0])
        self._extra_level = architecture.strides_px[-1] > DEPTH_STRIDES[-1]
        # Batch norm folds into the convolutions, and gives the shared head like inputs everywhere.
        self.fpn = FeaturePyramidNetwork(
            self.channels[self._first :], architecture.width, norm_layer=nn.BatchNorm2d
        )

    def depths(self, pixels: Tensor) -> list[Tensor]:
        image = self.normalised(pixels.to(self.mean.dtype).permute(0, 3, 1, 2))
        return self.backbone(image)[-4:]

    def forward(self, pixels: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        depths = self.depths(pixels)
        levels = list(self.fpn(dict(enumerate(depths[self._first :]))).values())
        if self._extra_level:
            levels.append(nn.functional.max_pool2d(levels[-1], 1, stride=2))
        return depths, levels

    def freeze_to(self, stride: int) -> None:
        """Keep the pretrained weights that the features at `stride` depend on."""
        parameters = list(self.backbone.parameters())
        depths, _ = self.eval()(torch.zeros(1, 64, 64, 3))
        output = depths[DEPTH_STRIDES.index(stride)].sum()
        gradients = torch.autograd.grad(output, parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is None)

    def train(self, mode: bool = True) -> "Pyramid":
        super().train(mode)
        for module in self.backbone.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad:
                module.eval()
        return self
