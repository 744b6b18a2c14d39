"""The integer graph. Each layer makes one tensor, which has the layer's name."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

INPUT = "input"
WIDTHS = (1, 2, 4, 8)
MAX_SHIFT = 15
# One step of the 8-bit bias, in units of the accumulator.
BIAS_STEP = 128
# Operations on vectors, which have the shape (C, 1, 1). They have no weights, and neither pool nor add.
VECTOR_OPS = ("concat", "onehot", "blend")

Shape = tuple[int, int, int]  # channels, rows, columns


def weight_range(bits: int) -> tuple[int, int]:
    """Two's complement, so one bit holds -1 or 0."""
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


@dataclass(frozen=True)
class Pool:
    """No padding; incomplete windows are dropped. An average truncates towards zero unless `rounding` is set."""

    kind: str  # "max" or "avg"
    rows: int
    columns: int
    stride: int
    rounding: bool = False

    def shape_after(self, shape: Shape) -> Shape:
        channels, rows, columns = shape
        return channels, (rows - self.rows) // self.stride + 1, (columns - self.columns) // self.stride + 1

    def __str__(self) -> str:
        return f"{self.kind} pool {self.rows}x{self.columns}/{self.stride}"


HALVING_POOL = Pool("max", 2, 2, 2)


@dataclass(frozen=True, eq=False)
class Layer:
    """Pool each input, combine them, then apply the weights. `op` is "conv", "linear" or "pass" (no weights).

        acc = sum(x * weight) + 128 * bias
        y   = activation(clip(floor(acc * 2^shift / 128 + 1/2), -128, 127)), or acc itself if `wide`

    `weight` is int8 [O, C, k, k] for "conv", and [O, C*H*W] for "linear". With `pool_first` off, the inputs are
    combined before they are pooled.

    Three more operations take vectors:

        concat  its inputs, one after the other.
        onehot  in each group of `classes` values, 127 at the first of the largest, and 0 elsewhere.
        blend   of (gate, a, b): b + floor((a - b) * share / 128 + 1/2). A gate of 0 or less is the share 0, 1 to 63 are
                themselves, and 64 to 127 are one more, so that 127 gives a. The gate has one value, or one per value.
    """

    name: str
    op: str
    inputs: tuple[str, ...]
    weight: np.ndarray | None = None
    bias: np.ndarray | None = None
    bits: int = 8
    shift: int = 0
    pad: int = 0
    activation: str | None = None  # "relu" or "abs"
    wide: bool = False
    pool: Pool | None = None
    eltwise: str | None = None  # "add" or "sub"
    pool_first: bool = True
    classes: int = 0

    @property
    def weights(self) -> np.ndarray:
        """`weight`, for code that has already ruled out a layer without."""
        assert self.weight is not None
        return self.weight

    @property
    def kernel(self) -> int:
        return self.weights.shape[-1] if self.op == "conv" else 1

    @property
    def right_shift(self) -> int:
        """How far the accumulator moves to become an activation. Zero or less is a left shift."""
        return 7 - self.shift

    @property
    def accumulator_bias(self) -> np.ndarray:
        """The bias as it enters the sum, int64 [O]."""
        return np.zeros(len(self.weights), np.int64) if self.bias is None else self.bias.astype(np.int64) * BIAS_STEP

    @cached_property
    def accumulator_bound(self) -> int:
        """No input makes an accumulator, or any part of its sum, larger in magnitude than this."""
        magnitudes = np.abs(self.weights.reshape(len(self.weights), -1).astype(np.int64)).sum(axis=1)
        return int((128 * magnitudes + np.abs(self.accumulator_bias)).max())

    @property
    def weight_bytes(self) -> int:
        """Packed at the layer's width, without the bias, as the EETnet paper counts."""
        return 0 if self.weight is None else -(-self.weight.size * self.bits // 8)

    def pooled_shape(self, shape: Shape) -> Shape:
        return self.pool.shape_after(shape) if self.pool else shape

    def output_shape(self, *shapes: Shape) -> Shape:
        """Given its inputs' shapes."""
        if self.op == "concat":
            return sum(shape[0] for shape in shapes), 1, 1
        channels, rows, columns = self.pooled_shape(shapes[-1])
        if self.op == "pass" or self.op in VECTOR_OPS:
            return channels, rows, columns
        if self.op == "linear":
            return len(self.weights), 1, 1
        growth = 2 * self.pad - self.kernel + 1
        return len(self.weights), rows + growth, columns + growth

    def describe(self) -> str:
        if self.op in VECTOR_OPS:
            return f"onehot of {self.classes}" if self.op == "onehot" else self.op
        combining = [str(self.pool or ""), self.eltwise or ""]
        weights = {"conv": f"conv {self.kernel}x{self.kernel}", "linear": "linear", "pass": ""}[self.op]
        parts = [*(combining if self.pool_first else combining[::-1]), weights, self.activation or ""]
        return ", ".join(part for part in [*parts, "32-bit" if self.wide else ""] if part) or "copy"


@dataclass(frozen=True)
class State:
    """A vector that layers read by `name`. It is zero at first, and then what layer `source` made one step before."""

    name: str
    source: str
    size: int


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in the order they run. The last one is the output."""

    input_shape: Shape
    layers: tuple[Layer, ...]
    states: tuple[State, ...] = ()

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes = {INPUT: self.input_shape} | {state.name: (state.size, 1, 1) for state in self.states}
        for layer in self.layers:
            shapes[layer.name] = layer.output_shape(*(shapes[name] for name in layer.inputs))
        return shapes

    @property
    def state_size(self) -> int:
        """Outside the graph, the states are one int8 vector, in their order."""
        return sum(state.size for state in self.states)

    @cached_property
    def remembering(self) -> frozenset[str]:
        """The tensors that depend on earlier steps. All others follow from the present input alone."""
        names = {state.name for state in self.states}
        for layer in self.layers:
            if names.intersection(layer.inputs):
                names.add(layer.name)
        return frozenset(names)

    @property
    def output(self) -> Layer:
        return self.layers[-1]

    @property
    def output_shape(self) -> Shape:
        return self.shapes[self.output.name]

    @property
    def weight_bytes(self) -> int:
        return sum(layer.weight_bytes for layer in self.layers)

    @property
    def macs(self) -> int:
        return sum(self.macs_of(layer) for layer in self.layers)

    def macs_of(self, layer: Layer) -> int:
        return 0 if layer.weight is None else layer.weight.size * prod(self.shapes[layer.name][1:])

    def readers(self, tensor: str) -> list[Layer]:
        """The layers that read a tensor, each once per operand."""
        return [layer for layer in self.layers for name in layer.inputs if name == tensor]
