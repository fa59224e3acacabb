"""Exact rewrites of the trunk into the forms that ONNX Runtime and TensorRT run best."""

import copy
import math

import torch
from torch import Tensor, nn

from ood_edge.export.classifier.network import Trunk


class _Gelu(nn.Module):
    """In the one order of operations that ONNX Runtime fuses into a single kernel."""

    def forward(self, x: Tensor) -> Tensor:
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5


@torch.no_grad()
def for_export(trunk: Trunk) -> Trunk:
    """A copy that computes the same thing."""
    trunk = copy.deepcopy(trunk)
    for block in trunk.vit.blocks:
        # MatMul, Softmax, MatMul with the query scaled first is the attention that TensorRT fuses.
        # It has built wrong engines from exported scaled_dot_product_attention.
        block.attn.fused_attn = False
        if (
            type(getattr(block.mlp, "act", None)).__name__ == "GELU"
            and getattr(block.mlp.act, "approximate", "none") == "none"
        ):
            block.mlp.act = _Gelu()
        block.ls1 = _fold(block.ls1, block.attn.proj)
        block.ls2 = _fold(block.ls2, getattr(block.mlp, "fc2", None))
    return trunk


def _fold(layer_scale: nn.Module, linear: nn.Module | None) -> nn.Module:
    """Move a LayerScale into the layer before it, and return what is left of it."""
    gamma = getattr(layer_scale, "gamma", None)
    if gamma is None or not isinstance(linear, nn.Linear):
        return layer_scale
    linear.weight.mul_(gamma[:, None])
    if linear.bias is not None:
        linear.bias.mul_(gamma)
    return nn.Identity()
