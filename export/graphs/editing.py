"""Putting new nodes into a graph."""

from collections.abc import Iterable

import onnx
from onnx import helper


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
