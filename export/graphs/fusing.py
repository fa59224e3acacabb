"""ONNX Runtime's own fused operators, for the one graph that only it runs."""

import onnx
from onnx import helper

from ood_edge.export.graphs.editing import with_nodes

_PLAIN = frozenset({"MatMul", "Mul", "Slice", "Softmax", "Split", "Squeeze", "Transpose"})
_GELU = ("Div", "Erf", "Add", "Mul", "Mul")
_DOMAIN = "com.microsoft"


def fuse_attention(model: onnx.ModelProto, heads: int) -> onnx.ModelProto:
    """Replace all between each block's `qkv` and `proj` layers, where that is plain attention."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        if node.op_type == "Reshape" and (found := _attention_before(node, makers)):
            qkv, inner = found
            parts = [f"{node.name}.{name}" for name in "qkv"]
            split = helper.make_node(
                "Split", [qkv], parts, f"{node.name}.split", axis=2, num_outputs=3
            )
            fused = helper.make_node(
                "MultiHeadAttention", parts, node.output, node.name, domain=_DOMAIN, num_heads=heads
            )
            nodes = [kept for kept in nodes if kept.name not in inner] + [split, fused]
        else:
            nodes.append(node)
    return with_nodes(model, nodes)


def fuse_gelu(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give each GELU its quicker tanh form, which is off by far less than an INT8 step."""
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        nodes.append(node)
        if tuple(last.op_type for last in nodes[-len(_GELU) :]) == _GELU:
            source = nodes[-len(_GELU)].input[:1]
            nodes[-len(_GELU) :] = [
                helper.make_node("FastGelu", source, node.output, node.name, domain=_DOMAIN)
            ]
    return with_nodes(model, nodes)


def _attention_before(
    last: onnx.NodeProto, makers: dict[str, onnx.NodeProto]
) -> tuple[str, set[str]] | None:
    """The output of `qkv`, and the names of the nodes from there up to `last`."""
    pending, inner, starts = [last.input[0]], {}, set()
    while pending:
        if (node := makers.get(pending.pop())) is None or node.name in inner:
            continue
        inner[node.name] = node.op_type
        if node.op_type == "Reshape":
            starts.add(node.input[0])
        elif node.op_type in _PLAIN:
            pending += node.input
        else:
            return None
    is_attention = len(starts) == 1 and list(inner.values()).count("Softmax") == 1
    return (starts.pop(), set(inner)) if is_attention else None
