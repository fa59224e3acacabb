"""What any graph with a timm ViT in it needs."""

import math
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ood_edge.export.graphs.fusing import fuse_attention, fuse_gelu
from ood_edge.export.graphs.quantizing import dynamic_int8


def vit_int8(vit: Any, graph: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """For the CPU. `graph` was traced from `vit`, after `rewrite_blocks`."""
    return fuse_gelu(fuse_attention(dynamic_int8(graph, images), vit.blocks[0].attn.num_heads))


class _Gelu(nn.Module):
    """In the one order of operations that ONNX Runtime fuses into a single kernel."""

    def forward(self, x: Tensor) -> Tensor:
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5


@torch.no_grad()
def rewrite_blocks(vit: Any) -> None:
    """Compute the same, in the forms that ONNX Runtime and TensorRT run best."""
    for block in vit.blocks:
        # MatMul, Softmax, MatMul with the query scaled first is the attention that TensorRT fuses.
        # It has built wrong engines from exported scaled_dot_product_attention.
        block.attn.fused_attn = False
        activation = getattr(block.mlp, "act", None)
        is_exact = getattr(activation, "approximate", "none") == "none"
        if type(activation).__name__ == "GELU" and is_exact:
            block.mlp.act = _Gelu()
        block.ls1 = _fold(block.ls1, block.attn.proj)
        block.ls2 = _fold(block.ls2, getattr(block.mlp, "fc2", None))


def _fold(layer_scale: nn.Module, linear: nn.Module | None) -> nn.Module:
    """Move a LayerScale into the layer before it, and return what is left of it."""
    gamma = getattr(layer_scale, "gamma", None)
    if gamma is None or not isinstance(linear, nn.Linear):
        return layer_scale
    linear.weight.mul_(gamma[:, None])
    if linear.bias is not None:
        linear.bias.mul_(gamma)
    return nn.Identity()
