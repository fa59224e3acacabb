"""PyTorch modules to float ONNX graphs of fixed shape, one image at a time."""

import logging
import warnings

import onnx
import torch
from torch import Tensor, nn

# The oldest opset that PyTorch writes natively. JetPack 6's TensorRT and ONNX Runtime read it.
OPSET = 18
IR_VERSION = 8


def trace(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], prefix: str
) -> onnx.ModelProto:
    """Export `module`. Its inner names get `prefix`, so that graphs can be joined."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    # The exporter's notes hold stack traces, with this machine's paths in them.
    graph.ClearField("metadata_props")
    for part in (*graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    public = {*inputs, *outputs}
    for named in (*graph.node, *graph.initializer, *graph.value_info):
        named.name = named.name if named.name in public else prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in public or not name else prefix + name for name in names]
    return model


def join(trunk: onnx.ModelProto, heads: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """One graph, with the trunk's outputs as the heads' inputs."""
    links = [(value.name, value.name) for value in trunk.graph.output]
    graph = onnx.compose.merge_graphs(trunk.graph, heads.graph, links, name=name, doc_string=" ")
    used = {node.domain for node in graph.node}
    opsets = [opset for opset in trunk.opset_import if opset.domain in used]
    return onnx.helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="ood-edge"
    )
