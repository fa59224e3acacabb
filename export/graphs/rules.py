"""The graph check: what a graph must keep to, to build on TensorRT 10.3 and later."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ood_edge.export.graphs.ranges import measure_peaks
from ood_edge.export.graphs.tracing import IR_VERSION, OPSET

TOP_K_LIMIT = 3840
# Half of FP16's largest number, since images in the field will differ from these.
FP16_LIMIT = 65504 / 2

# Each is in the TensorRT parser's support table, needs no plugin, and has a shape that does not
# depend on the data.
_OPERATOR_NAMES = """
    Abs Add AveragePool BatchNormalization Cast Clip Concat Constant Conv ConvTranspose
    DequantizeLinear Div Equal Erf Exp Expand Flatten Gather GatherElements Gemm Greater HardSigmoid
    HardSwish Identity LayerNormalization LeakyRelu Less Log MatMul Max MaxPool Min Mul Neg Pow
    QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize
    Sigmoid Slice Softmax Split Sqrt Squeeze Sub Tanh TopK Transpose Unsqueeze Where
"""
OPERATORS = frozenset(_OPERATOR_NAMES.split())


def violations(model: onnx.ModelProto) -> list[str]:
    """Every rule that `model` breaks, in words."""
    found = []
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    if opsets != {"": OPSET}:
        found.append(f"its opsets are {opsets}, not {OPSET} alone")
    if model.ir_version > IR_VERSION:
        found.append(f"its IR version is {model.ir_version}, above {IR_VERSION}")
    others = {n.op_type for n in model.graph.node if n.domain or n.op_type not in OPERATORS}
    if others:
        found.append(f"it uses the operators {', '.join(sorted(others))}")
    try:
        graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    except onnx.shape_inference.InferenceError as error:
        return [*found, f"its shapes are inconsistent: {error}"]
    view = _View(graph)
    return [
        *found,
        *_tensor_rules(view),
        *_top_k_rules(view),
        *_operator_rules(view),
        *_quantization_rules(view),
    ]


def fp16_overflows(float_trunk: onnx.ModelProto, images: np.ndarray) -> list[str]:
    """The first of a float32 graph's tensors that would be too large for FP16 on `images`."""
    peaks = measure_peaks(float_trunk, images)
    for weight in float_trunk.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            peaks[weight.name] = np.abs(numpy_helper.to_array(weight))
    return [
        f"{name} reaches {peak.max():.3g}, and could overflow FP16"
        for name, peak in peaks.items()
        if not peak.max(initial=0) <= FP16_LIMIT
    ][:3]


class _View:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.types = {
            v.name: v.type.tensor_type for v in (*graph.input, *graph.value_info, *graph.output)
        }
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.consumers[name].append(node)
        self._constants = {tensor.name: tensor for tensor in graph.initializer}

    def element_type(self, name: str) -> int:
        if name in self._constants:
            return self._constants[name].data_type
        return self.types.get(name, onnx.TypeProto.Tensor()).elem_type

    def constant(self, name: str) -> np.ndarray | None:
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None


def _tensor_rules(view: _View) -> Iterator[str]:
    inputs = [value.name for value in view.graph.input]
    for name in (*inputs, *filter(None, view.producers)):
        tensor = view.types.get(name, onnx.TypeProto.Tensor())
        if not tensor.HasField("shape") or any(side.dim_value < 1 for side in tensor.shape.dim):
            yield f"{name} has no fixed shape"
        elif tensor.elem_type == TensorProto.DOUBLE:
            yield f"{name} is float64"
        elif tensor.elem_type == TensorProto.UINT8 and (
            name not in inputs or any(node.op_type != "Cast" for node in view.consumers[name])
        ):
            yield f"{name} is uint8, but is not an input that is cast straight away"
    for output in view.graph.output:
        if output.type.tensor_type.elem_type != TensorProto.FLOAT:
            yield f"the output {output.name} is not float32"


def _top_k_rules(view: _View) -> Iterator[str]:
    for node in view.graph.node:
        if node.op_type == "TopK":
            k = view.constant(node.input[1])
            unsorted = any(given.name == "sorted" and given.i == 0 for given in node.attribute)
            if k is None or k.item() >= TOP_K_LIMIT or unsorted:
                yield f"TopK {node.name} needs a constant K below {TOP_K_LIMIT}, and sorted output"


def _operator_rules(view: _View) -> Iterator[str]:
    """What ONNX allows, and some newer versions of TensorRT too, but not 10.3."""
    for node in view.graph.node:
        if node.op_type == "Resize" and any(a.name == "antialias" and a.i for a in node.attribute):
            yield f"Resize {node.name} is antialiased"
        types = {view.element_type(name) for name in node.input}
        if node.op_type in ("Pow", "BatchNormalization") and len(types) > 1:
            yield f"{node.op_type} {node.name} has inputs of different types"


def _quantization_rules(view: _View) -> Iterator[str]:
    for node in view.graph.node:
        if node.op_type == "DequantizeLinear":
            source = view.producers.get(node.input[0], onnx.NodeProto())
            if source.op_type != "QuantizeLinear" or source.input[1:] != node.input[1:]:
                yield f"DequantizeLinear {node.name} is not paired with a QuantizeLinear"
        if node.op_type != "QuantizeLinear":
            continue
        scale = view.constant(node.input[1])
        zero = view.constant(node.input[2]) if len(node.input) > 2 else None
        if zero is None or zero.dtype != np.int8 or zero.any():
            yield f"QuantizeLinear {node.name} is not signed with zero point 0"
        if scale is None or not (np.isfinite(scale) & (scale > 0)).all():
            yield f"QuantizeLinear {node.name} has no positive constant scale"
        elif scale.size > 1 and view.constant(node.input[0]) is None:
            yield f"QuantizeLinear {node.name} scales an activation by channel"
        if [n.op_type for n in view.consumers[node.output[0]]] != ["DequantizeLinear"]:
            yield f"QuantizeLinear {node.name} is not followed by one DequantizeLinear"
