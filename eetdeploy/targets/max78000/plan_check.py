"""Proves that no live tensor is overwritten. It replays a plan word by word, and shares no logic with the planner."""

import numpy as np

from eetdeploy.errors import CheckFailed
from eetdeploy.graph.layers import INPUT, Shape
from eetdeploy.targets.max78000.plan import Placed, Plan

MEMORIES, WORDS = 16, 8192


def check_plan(plan: Plan) -> None:
    """Each layer must find, in every word it reads, the very word of the tensor it means, and must not write there."""
    numbers = {name: number for number, name in enumerate([INPUT, *(placed.name for placed in plan.layers)])}
    held = np.full((MEMORIES, WORDS), -1)
    loaded = _read_words(plan.input_reader, 0)
    held[loaded] = _stamps(numbers[INPUT], loaded)
    for placed in plan.layers:
        read = np.zeros_like(held, bool)
        for place, name in enumerate(placed.geometry.layer.inputs):
            words = _read_words(placed, place)
            if not np.array_equal(held[words], _stamps(numbers[name], words)):
                raise CheckFailed(f"layer {placed.name} reads {name} where it was overwritten or never written")
            read[words] = True
        words = _written_words(placed)
        if read[words].any():
            raise CheckFailed(f"layer {placed.name} writes over its own input")
        held[words] = _stamps(numbers[placed.name], words)
    for placed in (placed for placed in plan.layers if placed.name in plan.results):
        words = _written_words(placed)
        if not np.array_equal(held[words], _stamps(numbers[placed.name], words)):
            raise CheckFailed(f"the output of layer {placed.name} is overwritten before the CPU fetches it")


Words = tuple[np.ndarray, ...]


def _stamps(tensor: int, words: Words) -> np.ndarray:
    """A number for each word of a tensor that no other word has."""
    rows, columns = words[0].size, words[1].size
    return tensor * MEMORIES * WORDS + np.arange(rows * columns).reshape(rows, columns)


def _word_count(shape: Shape) -> int:
    return -(-shape[0] // 64) * shape[1] * shape[2]


def _read_words(placed: Placed, operand: int) -> Words:
    g = placed.geometry
    count = -(-_word_count(g.in_shape) // 4) if g.packed_input else _word_count(g.in_shape)
    return _locate(placed, placed.processors, placed.in_offset // 4 + operand + np.arange(count) * len(g.layer.inputs))


def _written_words(placed: Placed) -> Words:
    g = placed.geometry
    count = _word_count(g.out_shape) * (4 if g.layer.wide else 1)
    return _locate(placed, placed.out_processors, placed.out_offset // 4 + np.arange(count) * (g.gap + 1))


def _locate(placed: Placed, processors: range, words: np.ndarray) -> Words:
    if words[-1] >= WORDS:
        raise CheckFailed(f"layer {placed.name} runs past the end of a data memory")
    return np.ix_(np.unique(np.array(processors) // 4), words)
