"""How large a graph's inner values get on real images."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track


def float_tensors(model: onnx.ModelProto) -> dict[str, int]:
    """The rank of every floating-point tensor that a node computes."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    computed = {name for node in graph.node for name in node.output}
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    return {
        value.name: len(value.type.tensor_type.shape.dim)
        for value in (*graph.value_info, *graph.output)
        if value.name in computed and value.type.tensor_type.elem_type in floats
    }


def measure_peaks(
    model: onnx.ModelProto, images: np.ndarray, names: Iterable[str] | None = None
) -> dict[str, np.ndarray]:
    """For `names`, or every float tensor, the largest magnitude in each last-axis channel."""
    ranks = float_tensors(model)
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    graph = watched.graph
    del graph.output[:]
    for name in ranks if names is None else names:
        axes = np.arange(max(0, ranks[name] - 1), dtype=np.int64)
        graph.initializer.append(onnx.numpy_helper.from_array(axes, f"axes:{name}"))
        graph.node.extend(
            [
                helper.make_node("Cast", [name], [f"float:{name}"], to=onnx.TensorProto.FLOAT),
                helper.make_node("Abs", [f"float:{name}"], [f"size:{name}"]),
                helper.make_node(
                    "ReduceMax",
                    [f"size:{name}", f"axes:{name}"],
                    [f"peak:{name}"],
                    keepdims=0,
                    noop_with_empty_axes=1,
                ),
            ]
        )
        graph.output.append(
            helper.make_tensor_value_info(f"peak:{name}", onnx.TensorProto.FLOAT, None)
        )
    peaks: dict[str, np.ndarray] = {}
    for found in outputs_on(watched, images, "Measuring ranges"):
        peaks = {name: np.maximum(value, peaks.get(name, 0)) for name, value in found.items()}
    return {name.removeprefix("peak:"): value for name, value in peaks.items()}


def outputs_on(
    model: onnx.ModelProto, images: np.ndarray, title: str, workers: int | None = None
) -> Iterator[dict[str, np.ndarray]]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "watched.onnx"))
        session = open_backend("cpu").load(Path(folder, "watched.onnx"), "")
    return track(ordered_map(session.run, images[:, None], workers), title, len(images))
