"""Divides a graph between the accelerator and the CPU."""

from eetdeploy.graph.layers import INPUT, VECTOR_OPS, Graph, Layer

# The accelerator needs a layer to run. It gets this one where even the first is the CPU's.
IDLE_LAYER = Layer("input.copy", "pass", (INPUT,))


def accelerator_part(graph: Graph) -> tuple[Graph, tuple[str, ...]]:
    """The layers that no state and no operation on vectors leads to, and those of them whose outputs the CPU needs."""
    layers: dict[str, Layer] = {}
    for layer in graph.layers:
        if layer.op not in VECTOR_OPS and all(name == INPUT or name in layers for name in layer.inputs):
            layers[layer.name] = layer
    needed = {name for layer in graph.layers if layer.name not in layers for name in layer.inputs}
    needed |= {graph.output.name, *(state.source for state in graph.states)}
    layers = layers or {IDLE_LAYER.name: IDLE_LAYER}
    return Graph(graph.input_shape, tuple(layers.values())), tuple(name for name in layers if name in needed)
