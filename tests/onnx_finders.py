"""A detector of bright red, in each layout that real ones are exported in."""

import onnx
from onnx import parser

# The box around the red pixels is `xyxy` in pixels, and `seen` is 0.9 if there are any.
_RED_BOX = """
    floats = Cast<to=1>(images)
    red = Gather<axis=1>(floats, zero)
    green = Gather<axis=1>(floats, one)
    redness = Sub(red, green)
    is_red = Greater(redness, half)
    mask = Cast<to=1>(is_red)
    across = ReduceMax<axes=[1], keepdims=0>(mask)
    down = ReduceMax<axes=[2], keepdims=0>(mask)
    left = ArgMax<axis=1>(across)
    top = ArgMax<axis=1>(down)
    right = ArgMax<axis=1, select_last_index=1>(across)
    bottom = ArgMax<axis=1, select_last_index=1>(down)
    edges = Concat<axis=1>(left, top, right, bottom)
    inner = Cast<to=1>(edges)
    xyxy = Add(inner, outward)
    any = ReduceMax<axes=[1]>(across)
    seen = Mul(any, sure)
    xywh = MatMul(xyxy, to_centres)
    xyxy_shares = Div(xyxy, size)
    xywh_shares = Div(xywh, size)
"""
_CONSTANTS = """
    int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, float half = {0.5}, float sure = {0.9},
    float[4] outward = {0, 0, 1, 1}, float[4] size = {96, 64, 96, 64}, float[1,1] none = {0},
    float[1,1] high = {0.99}, int64[2] copies = {30, 1},
    float[4,4] to_centres = {0.5, 0, -1, 0,  0, 0.5, 0, -1,  0.5, 0, 1, 0,  0, 0.5, 0, 1}
"""
_MANY = "many = Tile(row, copies)\n batch = Unsqueeze(many, first)\n"
_ROWS = "output0 = Identity(batch)"

LAYOUTS = {
    "yolo end to end": f"row = Concat<axis=1>(xyxy, seen, number)\n {_MANY} {_ROWS}",
    "yolo with nms": """
        row = Concat<axis=1>(xyxy, seen, number)
        is_seen = Greater(seen, half)
        kept = Squeeze(is_seen, first)
        output0 = Compress<axis=0>(row, kept)""",
    "rt-detr top k": "output0 = Concat<axis=1>(xywh_shares, seen, number)",
    "corners in shares": "output0 = Concat<axis=1>(xyxy_shares, seen, number)",
    "rt-detr queries": f"row = Concat<axis=1>(xywh_shares, seen, none, none)\n {_MANY} {_ROWS}",
    "yolov5": f"row = Concat<axis=1>(xywh, seen, high, none, none)\n {_MANY} {_ROWS}",
    "yolov8": f"""row = Concat<axis=1>(xywh, seen, none, none)\n {_MANY}
        output0 = Transpose<perm=[0, 2, 1]>(batch)""",
    "rt-detr with sizes": """
        sizes = Cast<to=1>(orig_target_sizes)
        twice = Concat<axis=1>(sizes, sizes)
        scaled = Mul(xyxy_shares, twice)
        boxes = Unsqueeze(scaled, first)
        scores = Identity(seen)
        labels = Cast<to=7>(number)""",
}


def write_finder(path, layout, number=0, takes="float[batch,3,64,96] images", **metadata):
    """`layout` is one of `LAYOUTS`, or else the last steps themselves. `number` is its class."""
    steps, gives = LAYOUTS.get(layout, layout), "output0"
    if "orig_target_sizes" in steps:
        takes, gives = f"{takes}, int64[batch,2] orig_target_sizes", "labels, boxes, scores"
    model = parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 13]> finder ({takes}) => ({gives})
        <{_CONSTANTS}, float[1,1] number = {{{number}}}>
        {{ {_RED_BOX} {steps} }}"""
    )
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path
