"""Splits a graph into steps that one kernel each can run, and fuses or trims them where that saves work."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from eetdeploy.graph.layers import HALVING_POOL, INPUT, VECTOR_OPS, Graph, Layer, Shape
from eetdeploy.graph.reference import trace_graph


@dataclass(frozen=True, eq=False)
class Step:
    """`layer` does one thing: it pools, combines, works on vectors or has weights. It serves the layer `origin`.

    With `pooled`, the step also applies the 2x2 max pool that followed. The step makes the top left of the model's
    `tensor`, after the pool of layer `pooled_by` if that is set. Shapes are as stored, which may be less than all.
    """

    layer: Layer
    origin: str
    in_shape: Shape
    out_shape: Shape
    tensor: str | None
    pooled_by: str | None = None
    pooled: bool = False
    # One input and one output pixel of an empty frame, where such pixels are common.
    at_rest: tuple[np.ndarray, np.ndarray] | None = None


def split_layers(graph: Graph, left_out: Collection[str] = ()) -> list[Step]:
    steps: list[Step] = []
    for layer in (layer for layer in graph.layers if layer.name not in left_out):
        shape = graph.shapes[layer.inputs[0]]
        if layer.op in VECTOR_OPS:
            steps.append(Step(layer, layer.name, shape, graph.shapes[layer.name], layer.name))
        else:
            steps += _split(layer, shape)
    return steps


def _split(layer: Layer, shape: Shape) -> list[Step]:
    steps: list[Step] = []

    def add(part: Layer, in_shape: Shape, pooled_tensor: str | None = None) -> str:
        part = replace(part, name=f"{layer.name}.{len(steps)}")
        pooled_by = layer.name if pooled_tensor else None
        steps.append(Step(part, layer.name, in_shape, part.output_shape(in_shape), pooled_tensor, pooled_by))
        return part.name

    operands = layer.inputs
    if layer.pool and layer.pool_first:
        operands = tuple(add(Layer("", "pass", (name,), pool=layer.pool), shape, name) for name in operands)
        shape = layer.pooled_shape(shape)
    if layer.eltwise or (layer.op == "pass" and not layer.pool):
        operands = (add(Layer("", "pass", operands, eltwise=layer.eltwise), shape),)
    if layer.pool and not layer.pool_first:
        operands = (add(Layer("", "pass", operands, pool=layer.pool), shape),)
        shape = layer.pooled_shape(shape)
    if layer.op != "pass":
        add(replace(layer, inputs=operands, pool=None, eltwise=None), shape)
    last = steps.pop()
    return [*steps, replace(last, layer=replace(last.layer, name=layer.name), tensor=layer.name, pooled_by=None)]


def _readers(steps: list[Step], name: str) -> list[Step]:
    return [step for step in steps if name in step.layer.inputs]


def fuse_pools(steps: list[Step], can_pool: Callable[[Step], bool]) -> list[Step]:
    """The largest sum gives the largest activation, unless the activation is Abs."""
    steps = list(steps)
    for step in list(steps):
        readers = _readers(steps, step.layer.name)
        if (
            len(readers) == 1
            and readers[0].layer.pool == HALVING_POOL
            and can_pool(step)
            and step.layer.activation != "abs"
        ):
            pool = readers[0]
            layer = replace(step.layer, name=pool.layer.name)
            fused = replace(pool, layer=layer, origin=step.origin, in_shape=step.in_shape, pooled=True)
            steps[steps.index(step)] = fused
            steps.remove(pool)
    return steps


def trim_unused_edges(steps: list[Step]) -> list[Step]:
    """A pool drops an odd last row or column, so the convolutions before it need not compute what leads there."""
    steps = list(steps)
    for index in reversed(range(len(steps))):
        step, readers = steps[index], _readers(steps, steps[index].layer.name)
        if step.layer.op != "conv" or len(readers) != 1 or readers[0].layer.op != "conv":
            continue
        reader = readers[0]
        reach = reader.layer.kernel - 1 - reader.layer.pad
        rows, columns = (
            max(1, min(side, needed * (2 if reader.pooled else 1) + reach))
            for side, needed in zip(step.out_shape[1:], reader.out_shape[1:], strict=True)
        )
        steps[index] = replace(step, out_shape=(step.out_shape[0], rows, columns))
        steps[steps.index(reader)] = replace(reader, in_shape=steps[index].out_shape)
    return steps


def mark_resting(steps: list[Step], depth: int) -> list[Step]:
    """Where one plane of events has none in reach, a tensor holds a constant pixel. Deeper layers see too far."""
    pixels, marked = {INPUT: np.zeros(1, np.int8)}, []
    for step in steps:
        source = pixels.get(step.layer.inputs[0])
        if source is not None and step.layer.op == "conv" and len(pixels) <= depth:
            alone = Graph((len(source), 3, 3), (replace(step.layer, inputs=(INPUT,), pad=0),))
            flat = np.broadcast_to(source[:, None, None], (1, *alone.input_shape))
            pixels[step.layer.name] = trace_graph(alone, flat)[step.layer.name][0, :, 0, 0]
            step = replace(step, at_rest=(source, pixels[step.layer.name]))
        marked.append(step)
    return marked
