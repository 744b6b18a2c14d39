"""The reference arithmetic. Every target must give these integers. Tensors are [N, C, H, W]."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eetdeploy.graph.layers import INPUT, Graph, Layer, Pool


def run_graph(graph: Graph, frames: np.ndarray) -> np.ndarray:
    """The last layer's output: int32 if it is wide, else int8."""
    return trace_graph(graph, frames)[graph.output.name]


def trace_graph(graph: Graph, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Every tensor, by name."""
    tensors = {INPUT: frames}
    for layer in graph.layers:
        tensors[layer.name] = run_layer(layer, [tensors[name] for name in layer.inputs])
    return tensors


def run_layer(layer: Layer, operands: list[np.ndarray]) -> np.ndarray:
    if layer.pool_first:
        values = combine([pool(operand, layer.pool) for operand in operands], layer.eltwise)
    else:
        values = pool(combine(operands, layer.eltwise), layer.pool)
    if layer.op == "pass":
        return values
    accumulators = accumulate(values, layer)
    if layer.wide:
        return accumulators
    return activate(rescale(accumulators, layer.right_shift), layer.activation)


def pool(values: np.ndarray, window: Pool | None) -> np.ndarray:
    """The average of (-3, 0) is -1, or -2 with rounding, which takes ties away from zero."""
    if window is None:
        return values
    views = sliding_window_view(values, (window.rows, window.columns), axis=(2, 3))
    views = views[:, :, :: window.stride, :: window.stride]
    taps = [views[..., row, column] for row in range(window.rows) for column in range(window.columns)]
    if window.kind == "max":
        return np.maximum.reduce(taps)
    total = np.sum(taps, axis=0, dtype=np.int32)
    half = len(taps) // 2 if window.rounding else 0
    return (np.sign(total) * ((np.abs(total) + half) // len(taps))).astype(np.int8)


def combine(operands: list[np.ndarray], eltwise: str | None) -> np.ndarray:
    """Left to right, clipped once at the end."""
    if eltwise is None:
        return operands[0]
    rest = np.sum(operands[1:], axis=0, dtype=np.int32)
    return np.clip(operands[0] + (rest if eltwise == "add" else -rest), -128, 127).astype(np.int8)


def accumulate(values: np.ndarray, layer: Layer) -> np.ndarray:
    # Floats hold integers exactly up to their mantissa, and their matrix product is many times faster.
    exact: Any = np.float32 if layer.accumulator_bound < 1 << 24 else np.float64
    if layer.op == "linear":
        patches = values.reshape(len(values), 1, 1, -1)
        weights = layer.weights
    else:
        border = (layer.pad, layer.pad)
        padded = np.pad(values.transpose(0, 2, 3, 1), ((0, 0), border, border, (0, 0)))
        patches = sliding_window_view(padded, (layer.kernel, layer.kernel), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
        weights = layer.weights.transpose(0, 2, 3, 1)
    matrix = weights.reshape(len(weights), -1).astype(exact)
    sums = patches.reshape(-1, matrix.shape[1]).astype(exact) @ matrix.T
    accumulators = sums.astype(np.int32) + layer.accumulator_bias.astype(np.int32)
    return accumulators.reshape(*patches.shape[:3], -1).transpose(0, 3, 1, 2)


def rescale(accumulators: np.ndarray, right_shift: int) -> np.ndarray:
    """Ties go up: with a shift of 1, 3 becomes 2 and -3 becomes -1."""
    if right_shift > 0:
        return (accumulators + (1 << (right_shift - 1))) >> right_shift
    return accumulators.astype(np.int64) << -right_shift


def activate(values: np.ndarray, activation: str | None) -> np.ndarray:
    if activation == "abs":
        values = np.abs(values)
    return np.clip(values, 0 if activation == "relu" else -128, 127).astype(np.int8)
