"""INT8 versions of the trunk."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ood_edge.export.graphs.editing import with_nodes
from ood_edge.export.graphs.ranges import measure_peaks
from ood_edge.export.graphs.rounding import input_moments, round_weight
from ood_edge.export.graphs.smoothing import smoothed, smoothing_factors
from ood_edge.runtime.backends.ort import import_onnxruntime

_SEVEN_BITS, _EIGHT_BITS = 64, 127
_FLOAT_CONVOLUTIONS = 3
"""The first few stay float: 8 bits there drown the faint textures that the frame score reads."""


def dynamic_int8(trunk: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """For the CPU: weights by channel, and activations scaled for each image as it runs.

    Weights keep to seven bits. With eight, sums saturate on x86 processors that lack VNNI.
    """
    trunk = smoothed(trunk, images)
    with _quantizer(trunk) as (tools, source, result):
        tools.quantize_dynamic(source, result, ["MatMul"], per_channel=True, reduce_range=True)
        return _rounded_again(onnx.load(result), trunk, images, "MatMul")


def convolutions_int8(
    trunk: onnx.ModelProto, images: np.ndarray, pooled: bool = False
) -> onnx.ModelProto:
    """For the CPU: seven-bit weights by channel, and activation ranges from `images`.

    Outputs that will be `pooled` lose most of their noise, so only the first layer stays float.
    """
    nodes = list(trunk.graph.node)
    convolutions = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
    floats = [node.name for node in nodes[: convolutions[1 if pooled else _FLOAT_CONVOLUTIONS]]]
    if not pooled:
        floats += _last_convolutions(trunk.graph)
    feeds = ({"pixels": pixels[None]} for pixels in images)
    with _quantizer(trunk) as (tools, source, result):
        tools.quantize_static(
            source,
            result,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quant_format=tools.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Resize"],
            nodes_to_exclude=floats,
            per_channel=True,
            reduce_range=True,
            activation_type=tools.QuantType.QUInt8,
            calibration_providers=["CPUExecutionProvider"],
        )
        return _rounded_again(onnx.load(result), trunk, images, "Conv")


def _rounded_again(
    model: onnx.ModelProto, trunk: onnx.ModelProto, images: np.ndarray, operator: str
) -> onnx.ModelProto:
    """`model`, with the weights of `trunk`'s `operator` rounded so that their errors cancel."""
    floats = {tensor.name: tensor for tensor in trunk.graph.initializer}
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    outputs_first = np.transpose if operator == "MatMul" else np.asarray
    for name, moments in input_moments(trunk, images, operator).items():
        if (quantized := tensors.get(f"{name}_quantized")) is not None:
            weight, scale = map(numpy_helper.to_array, (floats[name], tensors[f"{name}_scale"]))
            rounded = round_weight(outputs_first(weight), scale, _SEVEN_BITS, moments)
            quantized.CopyFrom(numpy_helper.from_array(outputs_first(rounded), quantized.name))
    return model


@contextmanager
def _quantizer(trunk: onnx.ModelProto) -> Iterator[tuple[Any, Path, Path]]:
    """ONNX Runtime's tools, the trunk as a file, and a name for their result."""
    import_onnxruntime()
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(trunk, source)
        # They advise, on the root logger, steps that do not apply.
        logging.disable(logging.WARNING)
        try:
            yield import_module("onnxruntime.quantization"), source, result
        finally:
            logging.disable(logging.NOTSET)


def _last_convolutions(graph: onnx.GraphProto) -> set[str]:
    """Those that lead to no other. They give logits and offsets, which need more than 8 bits."""
    leads_on: set[str] = set()
    last = set()
    for node in reversed(graph.node):
        onward = not leads_on.isdisjoint(node.output)
        if onward or node.op_type == "Conv":
            leads_on.update(node.input)
        if node.op_type == "Conv" and not onward:
            last.add(node.name)
    return last


def static_int8(half_trunk: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """For TensorRT: a Q/DQ pair on both inputs of each MatMul and Conv, with ranges from `images`.

    Everything else stays FP16.
    """
    graph = half_trunk.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    first = [node.name for node in graph.node if node.op_type == "Conv"][:_FLOAT_CONVOLUTIONS]
    floats = _last_convolutions(graph).union(first)
    chosen = {
        n.name: n
        for n in graph.node
        if n.op_type in ("MatMul", "Conv") and n.input[1] in weights and n.name not in floats
    }
    peaks = measure_peaks(half_trunk, images, [node.input[0] for node in chosen.values()])
    convolves = any(node.op_type == "Conv" for node in chosen.values())
    moments = input_moments(half_trunk, images, "Conv") if convolves else {}
    rewriter = _Rewriter()
    for node in graph.node:
        if node.name in chosen:
            weight = numpy_helper.to_array(weights[node.input[1]]).astype(np.float32)
            if node.op_type == "Conv":
                rewriter.quantized_conv(node, weight, peaks[node.input[0]], moments)
            else:
                rewriter.quantized_matmul(node, weight, peaks[node.input[0]])
        else:
            rewriter.nodes.append(node)
    return with_nodes(half_trunk, rewriter.nodes, rewriter.constants)


class _Rewriter:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def quantized_matmul(self, node: onnx.NodeProto, weight: np.ndarray, peak: np.ndarray) -> None:
        """`weight` is [in, out]; `peak` is the activation's largest magnitude in each channel."""
        smoothing = smoothing_factors(weight, peak)
        weight = weight * smoothing[:, None]
        # At opset 18, Q/DQ takes float32 only. Hence the casts.
        wide = self._node("Cast", [node.input[0]], to=TensorProto.FLOAT)
        evened = self._node("Mul", [wide, self._constant(1 / smoothing)])
        inputs = [
            self._pair(evened, np.max(peak / smoothing)),
            self._pair(self._constant(weight), np.abs(weight).max(axis=0), axis=1),
        ]
        self._replace(node, inputs)

    def quantized_conv(
        self, node: onnx.NodeProto, weight: np.ndarray, peak: np.ndarray, moments: dict[str, Any]
    ) -> None:
        """`weight` is [out, in, rows, columns]. The bias stays a float."""
        wide, *bias = (self._node("Cast", [n], to=TensorProto.FLOAT) for n in node.input[::2])
        tops = np.maximum(np.abs(weight).max(axis=(1, 2, 3)), 1e-12)
        if node.input[1] in moments:
            scale = tops / _EIGHT_BITS
            rounded = round_weight(weight, scale, _EIGHT_BITS, moments[node.input[1]])
            weight = rounded * scale[:, None, None, None]
        by_channel = self._pair(self._constant(weight), tops, axis=0)
        self._replace(node, [self._pair(wide, peak.max()), by_channel, *bias])

    def _replace(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        product = self._node(node.op_type, inputs)
        self.nodes[-1].attribute.extend(node.attribute)
        self.nodes.append(
            helper.make_node("Cast", [product], node.output, node.name, to=TensorProto.FLOAT16)
        )

    def _pair(self, name: str, peak: np.ndarray, **axis: int) -> str:
        scale = self._constant(np.maximum(peak, 1e-12) / _EIGHT_BITS)
        zero = self._constant(np.zeros_like(peak), np.int8)
        quantized = self._node("QuantizeLinear", [name, scale, zero], **axis)
        return self._node("DequantizeLinear", [quantized, scale, zero], **axis)

    def _constant(self, value: np.ndarray, dtype: type = np.float32) -> str:
        name = f"int8.constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def _node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        name = f"int8.{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name
