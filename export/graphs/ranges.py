"""How large a graph's inner values get on real images."""

import copy
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)


def with_float_outputs(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """A copy whose only outputs are the inner tensors `names`, each in float32 as `float:NAME`."""
    watched = copy.deepcopy(model)
    del watched.graph.output[:]
    for name in dict.fromkeys(names):
        cast = helper.make_node("Cast", [name], [f"float:{name}"], to=onnx.TensorProto.FLOAT)
        watched.graph.node.append(cast)
        watched.graph.output.append(helper.make_empty_tensor_value_info(cast.output[0]))
    return watched


def measure_peaks(
    model: onnx.ModelProto, images: np.ndarray, names: Iterable[str] | None = None
) -> dict[str, np.ndarray]:
    """For `names`, or every float tensor, the largest magnitude in each last-axis channel."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    computed = {name for node in graph.node for name in node.output}
    ranks = {
        value.name: len(value.type.tensor_type.shape.dim)
        for value in (*graph.value_info, *graph.output)
        if value.name in computed and value.type.tensor_type.elem_type in _FLOATS
    }
    watched = with_float_outputs(model, ranks if names is None else names)
    for output in watched.graph.output:
        name = output.name.removeprefix("float:")
        axes, size, peak = f"axes:{name}", f"size:{name}", f"peak:{name}"
        all_but_last = np.arange(max(0, ranks[name] - 1), dtype=np.int64)
        watched.graph.initializer.append(onnx.numpy_helper.from_array(all_but_last, axes))
        watched.graph.node.append(helper.make_node("Abs", [output.name], [size]))
        watched.graph.node.append(
            helper.make_node("ReduceMax", [size, axes], [peak], keepdims=0, noop_with_empty_axes=1)
        )
        output.name = peak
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
