"""Our general kernels: pools, add and subtract, vectors, any layer with weights, and a first layer over events."""

from collections.abc import Mapping
from math import prod

import numpy as np

from eetdeploy.graph.layers import INPUT, Shape
from eetdeploy.targets.cortex_m.calls import (
    Call,
    fits_32_bits,
    pack_groups,
    pack_halfwords,
    scaled_bias,
    scaled_shift,
    taps_last,
    weighted_fields,
)
from eetdeploy.targets.cortex_m.steps import Step

# The taps of a 3x3 kernel as eet_sparse pairs them. 9 stands for a zero.
SPARSE_PAIRS = [[0, 2], [3, 5], [6, 8], [1, 4], [7, 9]]


def weightless(step: Step) -> Call:
    layer, pool = step.layer, step.layer.pool
    if pool is None:
        fields: dict[str, int | str] = {"operand_count": len(layer.inputs), "subtract": int(layer.eltwise == "sub")}
        return Call(
            layer.eltwise or "copy",
            "eet_combine",
            "eet_weightless.h",
            400,
            4 * (len(layer.inputs) + 1) * prod(step.out_shape),
            fields,
        )
    fields = pool_fields(step) | {"average": int(pool.kind == "avg"), "rounding": int(pool.rounding)}
    return Call(f"{pool.kind} pool", "eet_pool", "eet_weightless.h", 600, 8 * pool_reads(step), fields)


def vector(step: Step, shapes: Mapping[str, Shape]) -> Call:
    layer = step.layer
    fields: dict[str, int | str] = {"operand_count": len(layer.inputs), "classes": layer.classes}
    sizes = np.array([shapes[name][0] for name in layer.inputs], np.uint32)
    arrays = {"operand_values": sizes} if layer.op == "concat" else {}
    return Call(layer.op, f"eet_{layer.op}", "eet_vector.h", 200, 8 * step.out_shape[0], fields, arrays)


def pool_reads(step: Step) -> int:
    pool = step.layer.pool
    assert pool is not None
    return prod(step.out_shape) * pool.rows * pool.columns


def pool_fields(step: Step) -> dict[str, int | str]:
    pool = step.layer.pool
    assert pool is not None
    return {"pool_rows": pool.rows, "pool_columns": pool.columns, "stride": pool.stride}


def direct(step: Step, packed: bool = False) -> Call:
    layer, matrix = step.layer, taps_last(step)
    bits = layer.bits if packed and fits_32_bits(layer, 8 - layer.bits) else 8
    per_word = 32 // bits
    in_place = layer.kernel == 1 and matrix.shape[1] % per_word == 0
    matrix = np.pad(matrix, ((0, -len(matrix) % 4), (0, -matrix.shape[1] % per_word)))
    words = pack_groups(matrix.reshape(len(matrix) // 4, 4, -1, 8 // bits, 4), bits).transpose(0, 2, 1)
    bias = np.pad(scaled_bias(layer, 8 - bits), (0, len(matrix) - len(layer.weights)))
    fields = weighted_fields(step) | {
        "bits": bits,
        "wide": int(layer.wide),
        "right_shift": scaled_shift(layer, 8 - bits),
    }
    fields["reads_events"] = int(layer.inputs == (INPUT,))
    arrays = {"weights": words, "bias": bias}
    instructions = prod(step.out_shape[1:]) * (1.7 * matrix.size + 8 * len(matrix))
    return Call(
        "direct",
        "eet_direct",
        "eet_direct.h",
        900,
        instructions,
        fields,
        arrays,
        scratch_bytes=0 if in_place else matrix.shape[1],
    )


def suits_sparse(step: Step) -> bool:
    layer = step.layer
    one_plane = layer.kernel == 3 and step.in_shape[0] == 1 and not layer.pad and not layer.wide
    return one_plane and step.at_rest is not None and not step.at_rest[0].any()


def sparse(step: Step) -> Call:
    assert step.at_rest is not None
    pairs = np.pad(taps_last(step), ((0, 0), (0, 1)))[:, SPARSE_PAIRS]
    arrays = {"weights": pack_halfwords(pairs), "bias": scaled_bias(step.layer, 0), "output_at_rest": step.at_rest[1]}
    fields = weighted_fields(step) | {"right_shift": step.layer.right_shift}
    return Call("sparse", "eet_sparse", "eet_sparse.h", 900, 15 * prod(step.out_shape), fields, arrays)
