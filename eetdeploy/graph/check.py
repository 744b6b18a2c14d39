"""What every graph must satisfy, whatever the target."""

import re
from math import prod

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.graph.layers import INPUT, MAX_SHIFT, VECTOR_OPS, WIDTHS, Graph, Layer, Pool, Shape, weight_range

MAX_LAYERS = 256
MAX_TENSOR_VALUES = 1 << 22
MAX_OPERANDS = 16
MAX_POOL_SIDE = 16
MAX_STATE_SIZE = 4096
# Names go into C and YAML as they are.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def check_graph(graph: Graph) -> None:
    """Raise an InputError that names the first layer that is wrong."""
    _require(1 <= len(graph.layers) <= MAX_LAYERS, f"a graph has 1 to {MAX_LAYERS} layers, not {len(graph.layers)}")
    _check_shape(graph.input_shape, "the input")
    shapes = {INPUT: graph.input_shape}
    for state in graph.states:
        _require(NAME.fullmatch(state.name) and state.name not in shapes, f"{state.name!r} cannot name a state")
        _require(_whole(state.size, 1, MAX_STATE_SIZE), f"state {state.name} needs 1 to {MAX_STATE_SIZE} values")
        _require(graph.readers(state.name), f"nothing reads state {state.name}")
        shapes[state.name] = (state.size, 1, 1)
    _require(graph.state_size <= MAX_STATE_SIZE, f"the states hold more than {MAX_STATE_SIZE} values")
    for layer in graph.layers:
        try:
            _check_wiring(layer, graph, shapes)
            check = _check_vector_layer if layer.op in VECTOR_OPS else _check_layer
            shapes[layer.name] = check(layer, [shapes[name] for name in layer.inputs])
        except InputError as error:
            raise InputError(f"layer {layer.name}: {error}") from None
    sources = {layer.name: shapes[layer.name] for layer in graph.layers if not layer.wide}
    for state in graph.states:
        fits = sources.get(state.source) == shapes[state.name]
        _require(fits, f"state {state.name} takes {state.source!r}, which is no layer of {state.size} 8-bit values")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def _whole(value: object, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def _check_shape(shape: Shape, what: str) -> None:
    sound = len(shape) == 3 and all(_whole(side, 1, MAX_TENSOR_VALUES) for side in shape)
    _require(sound and prod(shape) <= MAX_TENSOR_VALUES, f"{what} has shape {shape}, which is empty or too large")


def _check_wiring(layer: Layer, graph: Graph, shapes: dict[str, Shape]) -> None:
    _require(NAME.fullmatch(layer.name), "a name is a letter and up to 39 letters, digits or underscores")
    _require(layer.name not in shapes, "the name is taken")
    _require(layer.eltwise in (None, "add", "sub"), f"{layer.eltwise!r} is not an element-wise operation")
    operands = (2, MAX_OPERANDS) if layer.eltwise or layer.op == "concat" else (3, 3) if layer.op == "blend" else (1, 1)
    _require(_whole(len(layer.inputs), *operands), f"it has {len(layer.inputs)} inputs")
    for name in layer.inputs:
        _require(name in shapes, f"it reads {name!r}, which no earlier layer makes")
    kept = any(state.source == layer.name for state in graph.states)
    _require(layer is graph.output or kept or graph.readers(layer.name), "nothing reads its output")
    _require(layer is graph.output or not layer.wide, "only the last layer can have a 32-bit output")


def _check_vector_layer(layer: Layer, shapes: list[Shape]) -> Shape:
    extras = layer.activation or layer.wide or layer.shift or layer.pad or layer.pool or layer.eltwise
    _require(layer.weight is None and layer.bias is None and not extras, f"a {layer.op} layer does nothing else")
    _require(all(shape[1:] == (1, 1) for shape in shapes), f"a {layer.op} layer takes vectors, not pictures")
    if layer.op == "onehot":
        whole_groups = _whole(layer.classes, 2, MAX_TENSOR_VALUES) and shapes[0][0] % layer.classes == 0
        _require(whole_groups, f"its {shapes[0][0]} values are no groups of {layer.classes!r} classes")
    else:
        _require(layer.classes == 0, "only a onehot layer has classes")
    if layer.op == "blend":
        _require(shapes[1] == shapes[2] and shapes[0] in (shapes[1], (1, 1, 1)), "its inputs differ in shape")
    _check_shape(layer.output_shape(*shapes), "its output")
    return layer.output_shape(*shapes)


def _check_layer(layer: Layer, shapes: list[Shape]) -> Shape:
    shape = shapes[0]
    _require(layer.op in ("conv", "linear", "pass"), f"{layer.op!r} is not an operation")
    _require(len(set(shapes)) == 1, "its inputs differ in shape")
    _require(layer.classes == 0, "only a onehot layer has classes")
    if layer.pool:
        _check_pool(layer.pool, shape)
    if layer.op == "pass":
        extras = layer.activation or layer.wide or layer.shift or layer.pad
        _require(layer.weight is None and layer.bias is None and not extras, "a pass layer only pools and combines")
    else:
        _check_weight_shape(layer, layer.pooled_shape(shape))
        _check_arithmetic(layer)
    _check_shape(layer.output_shape(shape), "its output")
    return layer.output_shape(shape)


def _check_pool(pool: Pool, shape: Shape) -> None:
    _require(pool.kind in ("max", "avg"), f"{pool.kind!r} is not a kind of pool")
    sides = (pool.rows, pool.columns, pool.stride)
    _require(all(_whole(side, 1, MAX_POOL_SIDE) for side in sides), f"pool sides and stride are 1 to {MAX_POOL_SIDE}")
    _check_shape(pool.shape_after(shape), "its pooled input")


def _check_weight_shape(layer: Layer, shape: Shape) -> None:
    _require(layer.weight is not None and layer.weight.dtype == np.int8, "it needs int8 weights")
    found = layer.weights.shape
    allowed = [(prod(shape),)] if layer.op == "linear" else [(shape[0], 1, 1), (shape[0], 3, 3)]
    _require(found[1:] in allowed and found[0] > 0, f"weights of shape {found} do not fit an input of {shape}")
    _require(_whole(layer.pad, 0, layer.kernel - 1), f"its padding is {layer.pad}, and must be less than the kernel")
    if layer.bias is not None:
        _require(layer.bias.dtype == np.int8 and layer.bias.shape == found[:1], "it needs one int8 bias per output")


def _check_arithmetic(layer: Layer) -> None:
    _require(type(layer.bits) is int and layer.bits in WIDTHS, f"weights have 1, 2, 4 or 8 bits, not {layer.bits}")
    lowest, highest = weight_range(layer.bits)
    in_range = lowest <= layer.weights.min() and layer.weights.max() <= highest
    _require(in_range, f"its weights do not fit {layer.bits} bits ({lowest} to {highest})")
    _require(_whole(layer.shift, -MAX_SHIFT, MAX_SHIFT), f"its shift of {layer.shift} is beyond {MAX_SHIFT}")
    _require(layer.activation in (None, "relu", "abs"), f"{layer.activation!r} is not an activation")
    _require(not (layer.wide and layer.activation), "a 32-bit output has no activation")
    # Leaves room for the rounding constant in 32 bits.
    _require(layer.accumulator_bound < 1 << 30, "its accumulator could pass 30 bits")
