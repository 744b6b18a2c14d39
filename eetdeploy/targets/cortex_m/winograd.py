"""Prepares a layer for `eet_winograd.h`, which explains the method and the layouts."""

import numpy as np

from eetdeploy.targets.cortex_m.calls import (
    Call,
    fits_32_bits,
    pack_groups,
    pack_halfwords,
    scaled_bias,
    scaled_shift,
    weighted_fields,
)
from eetdeploy.targets.cortex_m.steps import Step

# Twice Winograd's G, so that it holds integers. Transformed weights stay within 9 * 128, and inputs within 4 * 128.
DOUBLED_G = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
EXTRA_BITS = 2
ROW_ORDER, COLUMN_ORDER = [0, 3, 1, 2], [1, 2, 0, 3]
# The inner loop is unrolled over the channels, and beyond this it would not stay in a cache.
MAX_CHANNELS = 128
MIN_BATCH = 8
CODE_BYTES, TRANSFORM_BYTES, UNPACKING_BYTES = 900, 1200, 800


def suits_winograd(step: Step, packed: bool) -> bool:
    layer, channels = step.layer, step.in_shape[0]
    if layer.kernel != 3 or layer.wide or channels % 4 or channels > MAX_CHANNELS or len(layer.weights) % 2:
        return False
    return fits_32_bits(layer, _extra_bits(step, packed))


def winograd(step: Step, packed: bool, batch_bytes: int) -> Call:
    """A larger batch spreads the cost of fetching or unpacking the weights over more tiles."""
    layer, channels, extra_bits = step.layer, step.in_shape[0], _extra_bits(step, packed)
    rows, columns = (side if step.pooled else (side + 1) // 2 for side in step.out_shape[1:])
    batch = _even_batches(rows * columns, max(MIN_BATCH, batch_bytes // (32 * channels)))
    padded = layer.pad or 2 * rows + 2 > step.in_shape[1] or 2 * columns + 2 > step.in_shape[2]
    band_bytes = 4 * (2 * columns + 2) * channels if padded else 0
    arrays = {"weights": _packed(step) if packed else _transformed(step), "bias": scaled_bias(layer, extra_bits)}
    if step.at_rest:
        arrays |= {"input_at_rest": step.at_rest[0], "output_at_rest": step.at_rest[1]}
    fields = {"bits": layer.bits * packed, "right_shift": scaled_shift(layer, extra_bits), "batch": batch}
    tiles, outputs = rows * columns, len(layer.weights)
    instructions = (
        tiles * (outputs * (10 * channels + 48) + 32 * channels) + packed * -(-tiles // batch) * outputs * channels * 45
    )
    return Call(
        "winograd" + " and pool" * step.pooled,
        "eet_winograd",
        "eet_winograd.h",
        CODE_BYTES + TRANSFORM_BYTES * (not packed),
        instructions,
        weighted_fields(step) | fields | {"pooled": int(step.pooled)},
        arrays,
        scratch_bytes=batch * (32 * channels + 4) + band_bytes + 64 * channels * packed,
        extra_argument=f", eet_products_{channels // 4}",
        shared={
            f"EET_DEFINE_PRODUCTS({channels // 4})": 40 * channels + 250,
            "": (TRANSFORM_BYTES + UNPACKING_BYTES) * packed,
        },
    )


def _extra_bits(step: Step, packed: bool) -> int:
    return EXTRA_BITS + (8 - step.layer.bits) * packed


def _even_batches(tiles: int, most: int) -> int:
    """The smallest even size that needs no more batches than `most` would."""
    pairs = (tiles + 1) // 2
    batches = -(-pairs // (most // 2))
    return 2 * -(-pairs // batches)


def _transformed(step: Step) -> np.ndarray:
    weights = DOUBLED_G[ROW_ORDER] @ step.layer.weights.astype(np.int64) @ DOUBLED_G[COLUMN_ORDER].T
    # Pair of outputs, output, chunk, half of a word, word, place. Channels 0 and 2 share a chunk's first word.
    split = weights.reshape(len(weights) // 2, 2, -1, 2, 2, 16)
    return pack_halfwords(split.transpose(0, 5, 2, 1, 4, 3))


def _packed(step: Step) -> np.ndarray:
    weights, bits = step.layer.weights, step.layer.bits
    units = weights.reshape(len(weights) // 2, 2, -1, 4, 9).transpose(0, 2, 1, 4, 3).reshape(-1, 9, 4)
    units = np.pad(units, ((0, -len(units) % (8 // bits)), (0, 0), (0, 0)))
    return pack_groups(units.reshape(-1, 8 // bits, 9, 4).transpose(0, 2, 1, 3), bits)
