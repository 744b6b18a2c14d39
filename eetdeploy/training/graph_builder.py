"""Builds graphs whose weights are all zero."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from eetdeploy.graph.layers import INPUT, Graph, Layer, Shape, State

# The MAX78000 has no room for the biases of a wider layer.
MAX_BIASES = 512


class GraphBuilder:
    """A layer reads the one before, unless it is told what it `reads`. Each method returns the new tensor's name."""

    def __init__(self, input_shape: Shape) -> None:
        self.graph = Graph(input_shape, ())

    def add(self, name: str, op: str, *reads: str, **fields: Any) -> str:
        return self._append(Layer(name, op, reads or (self._last,), **fields))

    def conv(self, name: str, outputs: int, kernel: int = 3, reads: str | None = None, **fields: Any) -> str:
        layer = Layer(name, "conv", (reads or self._last,), **self._with_relu(fields))
        return self._weighted(layer, (outputs, self.graph.shapes[layer.inputs[0]][0], kernel, kernel))

    def linear(self, name: str, outputs: int, reads: str | None = None, **fields: Any) -> str:
        layer = Layer(name, "linear", (reads or self._last,), **self._with_relu(fields))
        return self._weighted(layer, (outputs, prod(layer.pooled_shape(self.graph.shapes[layer.inputs[0]]))))

    def state(self, name: str, source: str, size: int) -> str:
        self.graph = replace(self.graph, states=(*self.graph.states, State(name, source, size)))
        return name

    @property
    def _last(self) -> str:
        return self.graph.output.name if self.graph.layers else INPUT

    @staticmethod
    def _with_relu(fields: dict[str, Any]) -> dict[str, Any]:
        return {"activation": None if fields.get("wide") else "relu"} | fields

    def _weighted(self, layer: Layer, shape: tuple[int, ...]) -> str:
        bias = np.zeros(shape[0], np.int8) if shape[0] <= MAX_BIASES else None
        return self._append(replace(layer, weight=np.zeros(shape, np.int8), bias=bias))

    def _append(self, layer: Layer) -> str:
        self.graph = replace(self.graph, layers=(*self.graph.layers, layer))
        return layer.name
