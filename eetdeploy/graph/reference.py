"""The reference arithmetic. Every target must give these integers. Tensors are [N, C, H, W]."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eetdeploy.graph.layers import INPUT, VECTOR_OPS, Graph, Layer, Pool


def run_graph(graph: Graph, frames: np.ndarray, state: np.ndarray | None = None) -> np.ndarray:
    """The last layer's output: int32 if it is wide, else int8."""
    return trace_graph(graph, frames, state)[graph.output.name]


def trace_graph(graph: Graph, frames: np.ndarray, state: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Every tensor, by name. With states, the frames are consecutive steps: `state` is read, and updated in place."""
    tensors = {INPUT: frames}
    for layer in graph.layers:
        if layer.name not in graph.remembering:
            tensors[layer.name] = run_layer(layer, [tensors[name] for name in layer.inputs])
    if not graph.states:
        return tensors
    state = np.zeros(graph.state_size, np.int8) if state is None else state
    steps = [_step(graph, {name: each[[n]] for name, each in tensors.items()}, state) for n in range(len(frames))]
    return tensors | {name: np.concatenate([step[name] for step in steps]) for name in graph.remembering}


def states_after(graph: Graph, tensors: dict[str, np.ndarray]) -> np.ndarray:
    """From a trace, the state vector after each step, int8 [N, state_size]."""
    nothing = np.zeros((len(tensors[INPUT]), 0), np.int8)
    return np.hstack([nothing, *(tensors[state.source][:, :, 0, 0] for state in graph.states)])


def _step(graph: Graph, tensors: dict[str, np.ndarray], state: np.ndarray) -> dict[str, np.ndarray]:
    parts = np.split(
        state.reshape(1, -1, 1, 1).copy(), np.cumsum([each.size for each in graph.states[:-1]], dtype=int), 1
    )
    tensors |= {each.name: part for each, part in zip(graph.states, parts, strict=True)}
    for layer in graph.layers:
        if layer.name in graph.remembering:
            tensors[layer.name] = run_layer(layer, [tensors[name] for name in layer.inputs])
    state[:] = states_after(graph, tensors)[0]
    return tensors


def run_layer(layer: Layer, operands: list[np.ndarray]) -> np.ndarray:
    if layer.op in VECTOR_OPS:
        if layer.op == "concat":
            return np.concatenate(operands, axis=1)
        return onehot(operands[0], layer.classes) if layer.op == "onehot" else blend(*operands)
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


def onehot(values: np.ndarray, classes: int) -> np.ndarray:
    """With three classes, (5, 9, 9) becomes (0, 127, 0)."""
    best = values.reshape(len(values), -1, classes).argmax(axis=2)
    return ((best[:, :, None] == np.arange(classes)) * np.int8(127)).reshape(values.shape)


def blend(gate: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between a = 100 and b = 0, the gates 0, 32 and 127 give 0, 25 and 100."""
    share = np.maximum(gate, 0).astype(np.int32)
    return (b + rescale((a.astype(np.int32) - b) * (share + (share >> 6)), 7)).astype(np.int8)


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
