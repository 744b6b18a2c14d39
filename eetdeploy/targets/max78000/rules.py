"""The accelerator's limits as named rules. Each says which layer breaks it and what to change."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.targets.max78000.geometry import MEMORY_BYTES, QUADRANT, QUADRANT_BIASES, Geometry, processors_for
from eetdeploy.targets.max78000.lowering import MAX_STRIDE

MAX_LAYERS = 32


class RuleBroken(InputError):
    def __init__(self, rule: str, layer: str, problem: str) -> None:
        self.rule, self.layer = rule, layer.split(".")[0]
        super().__init__(f"layer {self.layer} breaks the MAX78000 rule {rule}: {problem}")


def channels(g: Geometry) -> Iterator[str]:
    if (most := max(g.in_shape[0], g.out_shape[0])) > 1024:
        yield f"it has {most} channels; use at most 1024"


def image_side(g: Geometry) -> Iterator[str]:
    if (side := max(g.in_shape[1:]) + 2 * g.layer.pad) > 1023:
        yield f"its padded input has a side of {side}; use at most 1023"


def tensor_size(g: Geometry) -> Iterator[str]:
    for what, size in (("input", g.in_bytes), ("output", g.out_bytes)):
        if size > MEMORY_BYTES:
            yield f"its {what} takes {size} of a memory's {MEMORY_BYTES} bytes; use fewer pixels, or fold them"


def pool_stride(g: Geometry) -> Iterator[str]:
    if g.layer.pool and g.layer.pool.stride > MAX_STRIDE:
        yield f"its pool's stride is {g.layer.pool.stride}; use 1 to {MAX_STRIDE}, or a product of two of those"


def flatten_size(g: Geometry) -> Iterator[str]:
    if g.passes * g.flattened > 256:
        yield f"it flattens {g.flattened} pixels in {g.passes} passes of 64 channels; pool until the product is 256"


def bias_count(g: Geometry) -> Iterator[str]:
    if g.biases > QUADRANT_BIASES:
        yield f"it has {g.biases} biases; use at most {QUADRANT_BIASES} outputs, or no bias"


def eltwise_passes(g: Geometry) -> Iterator[str]:
    if g.operands > 1 and g.passes > 1 and (g.operands, g.passes) != (2, 2):
        yield f"it combines {g.operands} tensors of {g.in_shape[0]} channels; use at most 64 channels, or two of 128"


def accumulator(g: Geometry) -> Iterator[str]:
    if g.is_pass:
        return
    per_channel = np.abs(g.layer.weights.astype(np.int64)).reshape(g.out_shape[0], g.in_shape[0], -1).sum(axis=2)
    processor = np.arange(g.in_shape[0]) % processors_for(g.in_shape[0])
    # Any sixteen neighbours may end up in one quadrant.
    worst = max(per_channel[:, (processor - first) % 64 < QUADRANT].sum(axis=1).max() for first in range(0, 64, 4))
    if 128 * (worst + 128) >= 1 << 25:
        yield "a quadrant's sum could pass its 26 bits; use fewer inputs or narrower weights"


LAYER_RULES: list[Callable[[Geometry], Iterator[str]]] = [
    channels,
    image_side,
    tensor_size,
    pool_stride,
    flatten_size,
    bias_count,
    eltwise_passes,
    accumulator,
]


def check_rules(layers: Sequence[Geometry]) -> None:
    """The limits that hold whatever the placement. `placement` adds weight-memory, bias-memory and data-memory."""
    if len(layers) > MAX_LAYERS:
        problem = f"it is number {MAX_LAYERS + 1} of {len(layers)}, copies included; use at most {MAX_LAYERS} layers"
        raise RuleBroken("layer-count", layers[MAX_LAYERS].layer.name, problem)
    averages = [(g.layer.name, g.layer.pool.rounding) for g in layers if g.layer.pool and g.layer.pool.kind == "avg"]
    for name, rounding in averages:
        if rounding != averages[0][1]:
            raise RuleBroken("average-rounding", name, f"it rounds unlike layer {averages[0][0]}; make them the same")
    for geometry in layers:
        for rule in LAYER_RULES:
            for problem in rule(geometry):
                raise RuleBroken(rule.__name__.replace("_", "-"), geometry.layer.name, problem)
