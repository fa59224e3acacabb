"""Evening out the channels that a ViT's matrix products meet (SmoothQuant, arXiv:2211.10438).

A few channels are far larger than the rest, and would use up the one scale that an activation gets
in INT8. So part of each channel's range moves from the activation into the weight.
"""

import copy
from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ood_edge.export.graphs.editing import with_nodes
from ood_edge.export.graphs.ranges import measure_peaks

_SHARE = 0.8
"""Of a channel's range, that moves."""


def smoothing_factors(weight: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """What to divide each channel by. `weight` is [in, out]; `peak` is each input's largest."""
    peak, row_peak = (np.maximum(p, 1e-3 * p.max() + 1e-12) for p in (peak, np.abs(weight).max(1)))
    return peak**_SHARE / row_peak ** (1 - _SHARE)


def smoothed(trunk: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """A float32 graph that gives the same answers. After a layer norm, it costs nothing."""
    graph = trunk.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [copy.deepcopy(node) for node in graph.node]
    makers = {name: node for node in nodes for name in node.output}
    uses = Counter(name for node in nodes for name in node.input)
    uses.update(output.name for output in graph.output)
    products = {n.name for n in nodes if n.op_type == "MatMul" and n.input[1] in stored}
    peaks = measure_peaks(trunk, images, [n.input[0] for n in nodes if n.name in products])
    result: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def constant(value: np.ndarray) -> str:
        name = f"smoothed_{len(constants)}"
        constants.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name

    for node in nodes:
        if node.name in products:
            source, weight = node.input[0], stored[node.input[1]]
            factors, maker = smoothing_factors(weight, peaks[source]), makers[source]
            node.input[1] = constant(weight * factors[:, None])
            is_norm = maker.op_type == "LayerNormalization" and stored.keys() >= {*maker.input[1:]}
            if is_norm and uses[source] == 1:
                maker.input[1:] = [constant(stored[name] / factors) for name in maker.input[1:]]
            else:
                node.input[0] = name = f"{node.name}.smoothed"
                result.append(
                    helper.make_node("Mul", [source, constant(1 / factors)], [name], name)
                )
        result.append(node)
    return with_nodes(trunk, result, constants)
