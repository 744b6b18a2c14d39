"""A kernel call with its constants, and what all kernels with weights have in common."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from eetdeploy.graph.layers import Layer
from eetdeploy.targets.cortex_m.steps import Step

ACTIVATIONS = {None: "EET_NO_ACTIVATION", "relu": "EET_RELU", "abs": "EET_ABS"}


@dataclass(frozen=True, eq=False)
class Call:
    """`fields` and `arrays` fill the kernel's `eet_layer`.

    `code_bytes` is an allowance for its inlined code, and `instructions` a rough count for a dense input. Both are
    fitted to what GCC 12 makes.
    """

    kernel: str
    function: str
    header: str
    code_bytes: int
    instructions: float
    fields: dict[str, int | str] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    scratch_bytes: int = 0
    extra_argument: str = ""
    # Code that several calls can share, with its size.
    shared: dict[str, int] = field(default_factory=dict)


def taps_last(step: Step) -> np.ndarray:
    """The weights as [outputs, values], with the values in the order of the input: row, column, channel."""
    weights = step.layer.weights
    if step.layer.op == "linear":
        weights = weights.reshape(len(weights), *step.in_shape)
    return weights.transpose(0, 2, 3, 1).reshape(len(weights), -1)


def weighted_fields(step: Step) -> dict[str, int | str]:
    layer = step.layer
    as_one_pixel = {"in_rows": 1, "in_columns": 1, "in_channels": prod(step.in_shape)} if layer.op == "linear" else {}
    return {"kernel": layer.kernel, "pad": layer.pad, "activation": ACTIVATIONS[layer.activation], **as_one_pixel}


def _rounding(layer: Layer) -> int:
    return 0 if layer.wide or layer.right_shift <= 0 else 1 << layer.right_shift - 1


def fits_32_bits(layer: Layer, extra_bits: int) -> bool:
    """Whether every possible sum survives being computed 2^extra_bits times too large."""
    return (layer.accumulator_bound + _rounding(layer)) << extra_bits < 1 << 31


def scaled_bias(layer: Layer, extra_bits: int) -> np.ndarray:
    return ((layer.accumulator_bias + _rounding(layer)) << extra_bits).astype(np.int32)


def scaled_shift(layer: Layer, extra_bits: int) -> int:
    return extra_bits + (0 if layer.wide else layer.right_shift)


def pack_groups(groups: np.ndarray, bits: int) -> np.ndarray:
    """[..., 8 / bits, 4] weights as one word each: a weight per byte, the first group in the top bits."""
    shifts = (8 - bits - bits * np.arange(8 // bits, dtype=np.uint8))[:, None]
    fields = (groups.astype(np.uint8) & (1 << bits) - 1) << shifts
    return np.ascontiguousarray(np.bitwise_or.reduce(fields, axis=-2)).view("<u4")[..., 0]


def pack_halfwords(pairs: np.ndarray) -> np.ndarray:
    """[..., 2] values as one word each, the first in the low half."""
    return np.ascontiguousarray(pairs, "<i2").view("<u4")[..., 0]
