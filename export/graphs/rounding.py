"""Rounding a layer's weights so that their errors cancel on real images.

This is GPTQ (Frantar et al., arXiv:2210.17323). A layer's inputs are much alike, so with
plain rounding the errors add up, layer after layer, and distances in feature space lose meaning.
"""

import math
from itertools import islice

import numpy as np
import onnx
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from ood_edge.export.graphs.ranges import outputs_on, with_float_outputs

_PATCHES = 200
"""Of each image, for each convolution."""
_VALUES_AT_ONCE = 2_500_000
_ODD = ("group", "dilations")
_DAMPING = 1e-3
_BLOCK = 64


def input_moments(trunk: onnx.ModelProto, images: np.ndarray, operator: str) -> dict[str, Tensor]:
    """For the weight of each plain Conv or MatMul, the sum of x x' over its inputs x."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in trunk.graph.initializer}
    layers = [
        node
        for node in trunk.graph.node
        if node.op_type == operator
        and node.input[1] in shapes
        and all(a.i <= 1 and max(a.ints, default=1) == 1 for a in node.attribute if a.name in _ODD)
    ]
    watched = with_float_outputs(trunk, [node.input[0] for node in layers])
    inputs = slice(1, None) if operator == "Conv" else slice(1)
    sizes = {node.input[1]: math.prod(shapes[node.input[1]][inputs]) for node in layers}
    moments = {name: torch.zeros(size, size) for name, size in sizes.items()}
    random = np.random.default_rng(0)
    # Few workers, since each holds every feature map of several images.
    outputs = outputs_on(watched, images, "Measuring layers", workers=2)
    while few := list(islice(outputs, max(1, _VALUES_AT_ONCE // images[0].size))):
        for node in layers:
            kernel, name = shapes[node.input[1]][2:], f"float:{node.input[0]}"
            patches = torch.from_numpy(
                np.concatenate([_patches(node, found[name], kernel, random) for found in few])
            )
            moments[node.input[1]].addmm_(patches.T, patches)
    return moments


def _patches(
    node: onnx.NodeProto, inputs: np.ndarray, kernel: tuple[int, ...], random: np.random.Generator
) -> np.ndarray:
    if node.op_type == "MatMul":
        return inputs.reshape(-1, inputs.shape[-1])
    given = {attribute.name: attribute.ints for attribute in node.attribute}
    top, left, bottom, right = given.get("pads", (0, 0, 0, 0))
    padded = np.pad(inputs[0], ((0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, kernel, axis=(1, 2))
    grid = windows.shape[1:3]
    rows, columns = np.unravel_index(random.permutation(math.prod(grid))[:_PATCHES], grid)
    return windows[:, rows, columns].swapaxes(0, 1).reshape(len(rows), -1)


def round_weight(weight: np.ndarray, scale: np.ndarray, most: int, moments: Tensor) -> np.ndarray:
    """Whole numbers within ±`most` that, times each output's `scale`, stand in for `weight`.

    Inputs are rounded in turn, and those still to come make up for each one's error.
    """
    columns = torch.from_numpy(weight.reshape(len(weight), -1) / scale[:, None]).float().T
    damping = _DAMPING * moments.diagonal().median() + 1e-6 * moments.diagonal().max() + 1e-12
    damped = moments.double() + damping * torch.eye(len(moments))
    # With damped = U U' and U upper triangular, column j of U says how errors before j move j.
    upper = torch.linalg.cholesky(damped.flip(0, 1)).flip(0, 1)
    pulls = (upper / upper.diagonal()).T.float().contiguous()
    rounded, errors = torch.empty(columns.shape), torch.zeros(columns.shape)
    for start in range(0, len(columns), _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = columns[block] + pulls[block, :start] @ errors[:start]
        for index, row in enumerate(wanted, start):
            moved = row + pulls[index, start:index] @ errors[start:index]
            rounded[index] = moved.round().clamp(-most, most)
            errors[index] = columns[index] - rounded[index]
    return rounded.T.reshape(weight.shape).numpy().astype(np.int8)
