"""Rewrites a graph into an equal one in which every layer is one layer of the accelerator."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eetdeploy.graph.layers import INPUT, Graph, Layer, Pool, Shape

PROCESSORS = 64
# The vendor's tool takes 16, but the chip's user guide shows a field of two bits.
MAX_STRIDE = 4


def lower(graph: Graph) -> Graph:
    """Every tensor of `graph` keeps its name. An added layer is named after the one it serves, as in `hidden.1`."""
    layers: list[Layer] = []
    for layer in graph.layers:
        shape = graph.shapes[layer.inputs[0]]
        copies, operands = _copy_shared_operands(layer, graph)
        parts = list(_split(replace(layer, inputs=operands), shape))
        for number, part in enumerate(parts, 1):
            name = layer.name if number == len(parts) else f"{layer.name}.{number}"
            parts[number - 1] = replace(part, name=name, inputs=operands)
            operands = (name,)
        layers += [
            _as_convolution(p, shape[0]) if p.op == "pass" and shape[0] > PROCESSORS else p for p in copies + parts
        ]
    return Graph(graph.input_shape, tuple(layers))


def _copy_shared_operands(layer: Layer, graph: Graph) -> tuple[list[Layer], tuple[str, ...]]:
    """Operands lie interleaved, and nothing else can read a tensor with gaps. A shared one needs a copy."""
    copies, operands = [], list(layer.inputs)
    for place, name in enumerate(layer.inputs):
        if layer.eltwise and (name == INPUT or len(graph.readers(name)) > 1):
            operands[place] = f"{layer.name}.copy{place}"
            copies.append(Layer(operands[place], "pass", (name,)))
    return copies, tuple(operands)


def _split(layer: Layer, shape: Shape) -> Iterator[Layer]:
    """The layer as a chain. The caller names the parts and wires them."""
    pools = _short_strides(layer.pool, shape)
    first = replace(layer, pool=pools[0], pool_first=True)
    preparation = Layer("", "pass", (), pool=pools[0], eltwise=layer.eltwise)
    remainder = replace(first, eltwise=None)
    if layer.eltwise and layer.pool and not layer.pool_first:
        yield replace(preparation, pool=None)
        yield from _split(replace(layer, eltwise=None), shape)
    elif len(pools) > 1:
        yield preparation
        yield from _split(replace(remainder, pool=pools[1]), preparation.output_shape(shape))
    elif layer.op == "linear" and (layer.pool or layer.eltwise):
        yield preparation
        yield replace(remainder, pool=None)
    else:
        yield first


def _short_strides(pool: Pool | None, shape: Shape) -> list[Pool | None]:
    """A long stride as a shorter one that gives the same windows, or as two in a row."""
    if pool is None or pool.stride <= MAX_STRIDE:
        return [pool]
    if pool.shape_after(shape)[1:] == (1, 1) == replace(pool, stride=MAX_STRIDE).shape_after(shape)[1:]:
        return [replace(pool, stride=MAX_STRIDE)]
    for first in range(MAX_STRIDE, 1, -1):
        if pool.stride % first == 0 and pool.stride // first <= MAX_STRIDE:
            return [replace(pool, stride=first), Pool("max", 1, 1, pool.stride // first)]
    return [pool]


def _as_convolution(layer: Layer, channels: int) -> Layer:
    """A pass layer takes at most 64 channels. A 1x1 convolution with the identity matrix takes any number."""
    return replace(layer, op="conv", weight=np.eye(channels, dtype=np.int8)[:, :, None, None], bits=8, shift=7)
