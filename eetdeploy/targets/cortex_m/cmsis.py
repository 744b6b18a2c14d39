"""CMSIS-NN: its calls, and the copy of its sources that goes into a project."""

import os
import re
from math import prod
from pathlib import Path

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.targets.cortex_m.calls import Call, fits_32_bits, taps_last, weighted_fields
from eetdeploy.targets.cortex_m.kernels import direct, pool_fields, pool_reads, weightless
from eetdeploy.targets.cortex_m.steps import Step
from eetdeploy.targets.library import CMSIS_FOLDER
from eetdeploy.targets.templates import source

CARRIER = "aidge-export-arm-cortexm"
CARRIED_AT = "aidge_export_arm_cortexm/_CMSIS-NN/CMSIS-NN"
SOURCES = (
    "convolve_wrapper_s8", "convolve_s8", "convolve_1x1_s8", "convolve_1x1_s8_fast", "convolve_1_x_n_s8",
    "convolve_get_buffer_sizes_s8", "nn_mat_mult_kernel_s8_s16", "nn_mat_mult_nt_t_s8", "nn_vec_mat_mult_t_s8",
    "fully_connected_s8", "max_pool_s8", "q7_to_q15_with_offset", "s8_to_s16_unordered_with_offset",
)  # fmt: skip
SOURCES_OF_LATER_VERSIONS = ("nn_mat_mult_kernel_row_offset_s8_s16",)
CHANGE_NOTICE = b"/* Changed by eetdeploy: the names of functions and files have a prefix. */\n"
LIBRARY_BYTES = {"": 12_000}
# The library keeps sizes in 16 bits.
MAX_SIZE = 32767


def cmsis_call(step: Step) -> Call:
    """The s8 kernels at every width, since the s4 ones are slower. What the library lacks falls to our kernels."""
    layer = step.layer
    if max(step.in_shape + step.out_shape) * layer.kernel**2 > MAX_SIZE:
        return weightless(step) if layer.op == "pass" else direct(step)
    if layer.op == "pass":
        if layer.pool and layer.pool.kind == "max":
            return Call(
                "CMSIS-NN pool",
                "eet_cmsis_max_pool",
                "eet_cmsis.h",
                250,
                10.5 * pool_reads(step),
                pool_fields(step),
                shared=LIBRARY_BYTES,
            )
        return weightless(step)
    # The multiplier can halve at most, so any smaller right shift starts with a left shift.
    left_shift = max(0, 1 - layer.right_shift)
    if layer.wide or not fits_32_bits(layer, left_shift):
        return direct(step)
    scales = 1 if layer.op == "linear" else len(layer.weights)
    arrays = {
        "weights": taps_last(step),
        "bias": layer.accumulator_bias.astype(np.int32),
        "multipliers": np.full(scales, 1 << 31 - layer.right_shift - left_shift, np.int32),
        "shifts": np.full(scales, left_shift, np.int32),
    }
    function = "eet_cmsis_linear" if layer.op == "linear" else "eet_cmsis_convolve"
    # Two columns of 16-bit values, for the general convolution only.
    scratch_bytes = 4 * ((prod(layer.weights.shape[1:]) + 3) // 4 * 4) * (layer.kernel == 3)
    fields = weighted_fields(step)
    instructions = prod(step.out_shape[1:]) * (1.7 * layer.weights.size + 50 * len(layer.weights) + 500)
    return Call(
        f"CMSIS-NN {layer.op}",
        function,
        "eet_cmsis.h",
        350,
        instructions,
        fields,
        arrays,
        scratch_bytes,
        shared=LIBRARY_BYTES,
    )


def library_files() -> dict[str, bytes]:
    root = _library_folder()
    found = {path.stem.removeprefix("arm_"): path for path in root.glob("Source/*/arm_*.c")}
    headers = sorted(root.glob("Include/**/*.h"))
    if missing := [f"arm_{name}.c" for name in SOURCES if name not in found] + ["Include folder"] * (not headers):
        raise InputError(f"{root} has no {missing[0]}; point CMSIS_NN_DIR at a CMSIS-NN checkout, or unset it")
    sources = [found[name] for name in SOURCES + SOURCES_OF_LATER_VERSIONS if name in found]
    files = {f"{CMSIS_FOLDER}eet_{path.name}": _with_prefix(path.read_bytes()) for path in sources + headers}
    return files | {f"{CMSIS_FOLDER}eet_arm_LICENSE.txt": source("cortex_m/CMSIS-NN-LICENSE.txt")}


def _with_prefix(code: bytes) -> bytes:
    """Functions and files become the tracker's own, so that a program can hold other copies of the library."""
    code = re.sub(rb'#include "(?:\w+/)*(arm_\w+\.h)"', rb'#include "eet_\1"', code)
    return CHANGE_NOTICE + re.sub(rb"\b(?=arm_\w+\()", b"eet_", code)


def _library_folder() -> Path:
    if folder := os.environ.get("CMSIS_NN_DIR"):
        return Path(folder)
    from importlib import metadata

    try:
        return Path(str(metadata.distribution(CARRIER).locate_file(CARRIED_AT)))
    except metadata.PackageNotFoundError:
        raise InputError(f"CMSIS-NN is missing; run `pip install {CARRIER}==0.2.1`, or set CMSIS_NN_DIR") from None
