"""Giving a detector's graph the input and outputs that every backend expects."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from ood_edge.runtime.backends.base import Outputs

MAX_BYTES = 1536 * 2**20
MAX_SIDE_PX = 4096

_OWN = "ood-edge/"
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
_SHAPED_BY_DATA = {"NonMaxSuppression", "NonZero", "Compress", "Unique", "Loop"}


class Unfit(Exception):
    """Its message says what is wrong with the detector, as a clause."""


def load(path: Path) -> onnx.ModelProto:
    """With any weights that lie beside it, since a bundle's graph is one file."""
    too_large = Unfit(f"it is over the limit of {MAX_BYTES >> 20:,} MiB")
    if not path.is_file():
        raise Unfit("there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise Unfit(f"it is not a whole ONNX file ({error})") from error
    if sum(len(weight.raw_data) for weight in model.graph.initializer) > MAX_BYTES:
        raise too_large
    return model


def stated(model: onnx.ModelProto, key: str) -> Any:
    """YOLO's exporters note `names`, `stride` and `imgsz`, as Python would print them."""
    text = next((note.value for note in model.metadata_props if note.key == key), "None")
    try:
        return ast.literal_eval(text[:1_000_000])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError) as error:
        raise Unfit(f"the `{key}` in its metadata cannot be read") from error


def take_pixels(model: onnx.ModelProto) -> tuple[tuple[int, int], bool]:
    """Make uint8 [1, height, width, 3] the only input.

    Returns:
        its width and height, and whether the detector also asked for the original's size.
    """
    graph = model.graph
    weights = {weight.name for weight in graph.initializer}
    inputs = sorted((one for one in graph.input if one.name not in weights), key=_rank)
    if [_rank(one) for one in inputs] not in ([4], [2, 4]):
        names = ", ".join(f"{one.name} {_sides(one)}" for one in inputs) or "nothing"
        raise Unfit(f"it takes {names}, and not one batch of images")
    *sizes, image = inputs
    batch, *sides = _sides(image)
    channels_first = sides[0] == 3 or sides[2] != 3
    channels, height, width = sides if channels_first else (sides[2], *sides[:2])
    if batch not in (None, 1) or channels not in (None, 3):
        raise Unfit(f"its input is {_sides(image)}, and not one RGB image")
    usual_height, usual_width = _usual_size_hw(model)
    height, width = height or usual_height, width or usual_width
    if max(height, width) > MAX_SIDE_PX:
        raise Unfit(f"its input is over the limit of {MAX_SIDE_PX} pixels a side")

    nodes = _from_pixels(image, channels_first)
    for size in sizes:  # With an original of 1 by 1, RT-DETR gives its boxes in shares.
        dtype = helper.tensor_dtype_to_np_dtype(size.type.tensor_type.elem_type)
        nodes.append(_constant(size.name, np.ones((1, 2), dtype)))
    for one in inputs:
        graph.input.remove(one)
    shape = [1, height, width, 3]
    graph.input.insert(0, helper.make_tensor_value_info(f"{_OWN}pixels", TensorProto.UINT8, shape))
    for node in reversed(nodes):
        graph.node.insert(0, node)
    return (width, height), bool(sizes)


def _from_pixels(image: onnx.ValueInfoProto, channels_first: bool) -> list[onnx.NodeProto]:
    wanted = image.type.tensor_type.elem_type
    if wanted not in (*_FLOATS, TensorProto.UINT8):
        raise Unfit("its input is neither float32, float16 nor uint8")
    floats, turned, full, scaled = (_OWN + name for name in ("floats", "turned", "full", "scaled"))
    order = [0, 3, 1, 2] if channels_first else [0, 1, 2, 3]
    return [
        helper.make_node("Cast", [f"{_OWN}pixels"], [floats], to=TensorProto.FLOAT),
        helper.make_node("Transpose", [floats], [turned], perm=order),
        _constant(full, np.array(255 if wanted in _FLOATS else 1, np.float32)),
        helper.make_node("Div", [turned, full], [scaled]),
        helper.make_node("Cast", [scaled], [image.name], to=wanted),
    ]


def give_floats(model: onnx.ModelProto, sources: dict[str, str], shaped_as: Outputs | None) -> None:
    """Make float32 copies of `sources` the only outputs, under the names that they have there."""
    graph = model.graph
    moved = {name: f"{_OWN}{name}" for name in sources}  # The detector may use these names itself.
    for inner in _graphs(graph):
        for value in (*inner.initializer, *inner.input, *inner.output, *inner.value_info):
            value.name = moved.get(value.name, value.name)
        for names in (names for node in inner.node for names in (node.input, node.output)):
            names[:] = [moved.get(name, name) for name in names]
    del graph.output[:]
    for name, source in sources.items():
        cast = helper.make_node("Cast", [moved.get(source, source)], [name], to=TensorProto.FLOAT)
        graph.node.append(cast)
        shape = shaped_as[name].shape if shaped_as else None
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))


def has_fixed_shapes(model: onnx.ModelProto, trials: list[Outputs]) -> bool:
    shapes = {tuple(output.shape for output in trial.values()) for trial in trials}
    operators = {node.op_type for graph in _graphs(model.graph) for node in graph.node}
    return len(shapes) == 1 and operators.isdisjoint(_SHAPED_BY_DATA)


def _usual_size_hw(model: onnx.ModelProto) -> tuple[int, int]:
    """For a graph that takes any size. A stride of 64 marks YOLO's large models, such as MDv5."""
    match stated(model, "imgsz"):
        case [int(height), int(width)] if min(height, width) > 0:
            return height, width
    return (1280, 1280) if stated(model, "stride") == 64 else (640, 640)


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from _graphs(attribute.g)


def _constant(name: str, value: np.ndarray) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def _sides(value: onnx.ValueInfoProto) -> list[int | None]:
    return [s.dim_value if s.dim_value > 0 else None for s in value.type.tensor_type.shape.dim]


def _rank(value: onnx.ValueInfoProto) -> int:
    return len(_sides(value))
