"""The most images a second that this machine could give for a bundle's graph.

It is the speed if every multiplication ran at the best measured INT8 rate, and nothing else but
decoding took any time.
"""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.peers import CORES
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.media.images import decode

ROWS, INNER, COLUMNS = 256, 384, 1536


def least_seconds(action: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def int8_rate() -> float:
    """Multiplications a second, on one core."""
    weights = numpy_helper.from_array(np.ones((INNER, COLUMNS), np.int8), "w")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "rate",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [ROWS, INNER])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [ROWS, COLUMNS])],
        [weights],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feed = {"x": np.ones((ROWS, INNER), np.uint8)}
    return ROWS * INNER * COLUMNS / least_seconds(lambda: session.run(None, feed), 300)


def multiplications(path: Path) -> int:
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer} | {
        value.name: [side.dim_value for side in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    total = 0
    for node in graph.node:
        if node.op_type == "Conv":
            total += math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        elif node.op_type in ("MatMul", "Gemm"):
            total += math.prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]
    return total


def describe_limit(bundle: Bundle, files: list[str]) -> str:
    """Without any first look."""
    count, rate = multiplications(bundle.path / bundle.float_graph.file), int8_rate()
    contents = [Path(file).read_bytes() for file in files]
    preprocessing = bundle.model.preprocessing
    decode_s = least_seconds(lambda: [decode(c, preprocessing) for c in contents], 3) / len(files)
    return (
        f"The limit is {CORES / (count / rate + decode_s):.1f} a second: {count / 1e9:.2f} "
        f"billion multiplications at {rate / 1e9:.0f} billion a second a core, and "
        f"{1000 * decode_s:.1f} ms of decoding."
    )
