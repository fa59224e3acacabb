"""Putting new nodes into a graph, and taking one apart."""

from collections.abc import Iterable

import onnx
from onnx import compose, helper, shape_inference, utils


def with_nodes(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: Iterable[onnx.TensorProto] = ()
) -> onnx.ModelProto:
    """A copy of `model` with `nodes` for its own, and only the constants that they use."""
    old, used = model.graph, {name for node in nodes for name in node.input}
    kept = [tensor for tensor in (*old.initializer, *constants) if tensor.name in used]
    opsets = {node.domain: 1 for node in nodes} | {o.domain: o.version for o in model.opset_import}
    return helper.make_model(
        helper.make_graph(nodes, old.name, old.input, old.output, kept),
        ir_version=model.ir_version,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )


def branch(model: onnx.ModelProto, outputs: list[str]) -> onnx.ModelProto:
    """As much of `model` as `outputs` need."""
    inputs = [value.name for value in model.graph.input]
    return utils.Extractor(shape_inference.infer_shapes(model)).extract_model(inputs, outputs)


def side_by_side(first: onnx.ModelProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """One graph from two that have the same inputs. It gives the outputs of both."""
    other = compose.add_prefix_graph(
        second.graph, "second.", rename_inputs=False, rename_outputs=False
    )
    both = with_nodes(first, [*first.graph.node, *other.node], other.initializer)
    both.graph.output.extend(other.output)
    return both
