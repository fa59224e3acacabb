"""Keeping an FP16 network's attention in float32.

Some versions of TensorRT build wrong answers into their fused FP16 attention. Without that one
kernel, the other layers, which are most of the work, still run on the tensor cores.
"""

from collections import defaultdict
from typing import Any


def widen_attention(api: Any, network: Any) -> None:
    """Put casts around each FP16 MatMul, Softmax, MatMul of a parsed network."""
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    makers: dict[str, Any] = {}
    users: defaultdict[str, list[tuple[Any, int]]] = defaultdict(list)
    for layer in layers:
        for index in range(layer.num_outputs):
            makers[layer.get_output(index).name] = layer
        for index in range(layer.num_inputs):
            if (tensor := layer.get_input(index)) is not None:
                users[tensor.name].append((layer, index))

    def only_user(layer: Any) -> tuple[Any, int]:
        """Past the reshape that the parser puts after a softmax."""
        found = users[layer.get_output(0).name]
        user, index = found[0] if len(found) == 1 else (None, 0)
        is_reshape = user is not None and user.type == api.LayerType.SHUFFLE
        return only_user(user) if is_reshape else (user, index)

    def cast(tensor: Any, dtype: Any) -> Any:
        return network.add_cast(tensor, dtype).get_output(0)

    def is_product(layer: Any) -> bool:
        return layer is not None and layer.type == api.LayerType.MATRIX_MULTIPLY

    for layer in layers:
        if layer.type != api.LayerType.SOFTMAX or layer.get_input(0).dtype != api.DataType.HALF:
            continue
        first: Any = makers.get(layer.get_input(0).name)
        second, weights = only_user(layer)
        if not (is_product(first) and is_product(second) and only_user(first)[0] is layer):
            continue
        for product, index in ((first, 0), (first, 1), (second, 1 - weights)):
            product.set_input(index, cast(product.get_input(index), api.DataType.FLOAT))
        narrowed = cast(second.get_output(0), api.DataType.HALF)
        for user, index in users[second.get_output(0).name]:
            user.set_input(index, narrowed)
