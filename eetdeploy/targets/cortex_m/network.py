"""A Cortex-M's part of the tracker: a kernel for each step, and a place in the arena for each tensor."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from eetdeploy.graph.layers import INPUT, VECTOR_OPS, Graph
from eetdeploy.hardware.project import Probe
from eetdeploy.targets.allocation import Lifetime, allocate, extent
from eetdeploy.targets.cortex_m import cmsis, kernels
from eetdeploy.targets.cortex_m.calls import Call
from eetdeploy.targets.cortex_m.steps import Step, fuse_pools, mark_resting, split_layers, trim_unused_edges
from eetdeploy.targets.cortex_m.winograd import suits_winograd, winograd
from eetdeploy.targets.library import CMSIS_FOLDER, Network
from eetdeploy.targets.templates import render, source

KERNEL_SETS = ("cmsis-nn", "fast", "small")
RESTING_DEPTH = 3
HEADER_NEEDS = {"eet_winograd.h": ["eet_winograd_products.h", "eet_winograd_transforms.h"]}


@dataclass(frozen=True, eq=False)
class Schedule:
    """`given` are the layers whose outputs an accelerator has put into the arena before the first step."""

    graph: Graph
    steps: list[Step]
    calls: list[Call]
    given: tuple[str, ...] = ()

    @cached_property
    def buffers(self) -> dict[str, Lifetime]:
        graph = self.graph
        last_read = {name: time for time, step in enumerate(self.steps) for name in step.layer.inputs}
        last_read |= dict.fromkeys([graph.output.name, *(state.source for state in graph.states)], len(self.steps) - 1)

        def lifetime(name: str, values: int, time: int) -> Lifetime:
            wide = name == graph.output.name and graph.output.wide
            return Lifetime(values * (4 if wide else 1), time, max(time, last_read.get(name, 0)))

        present = [INPUT, *self.given, *(state.name for state in graph.states)]
        buffers = {name: lifetime(name, prod(graph.shapes[name]), 0) for name in present}
        for time, (step, call) in enumerate(zip(self.steps, self.calls, strict=True)):
            buffers[step.layer.name] = lifetime(step.layer.name, prod(step.out_shape), time)
            if call.scratch_bytes:
                buffers[f"scratch {time}"] = Lifetime(call.scratch_bytes, time, time)
        return buffers

    @cached_property
    def offsets(self) -> dict[str, int]:
        return allocate(self.buffers)

    @property
    def arena_bytes(self) -> int:
        # The sparse kernel reads a byte past its input.
        return extent(self.buffers, self.offsets) + 4 * any(call.kernel == "sparse" for call in self.calls)

    @property
    def shared_code(self) -> dict[str, int]:
        return {text: size for call in self.calls for text, size in call.shared.items()}

    @property
    def instructions(self) -> int:
        return round(sum(call.instructions for call in self.calls))

    @property
    def flash_bytes(self) -> int:
        own = sum(call.code_bytes + sum(array.nbytes for array in call.arrays.values()) for call in self.calls)
        return own + sum(self.shared_code.values())


def schedule(graph: Graph, kernel_set: str, left_out: Collection[str] = (), given: tuple[str, ...] = ()) -> Schedule:
    """`left_out` are the layers that an accelerator runs."""
    steps = split_layers(graph, left_out)
    if kernel_set != "cmsis-nn":
        steps = trim_unused_edges(fuse_pools(steps, lambda step: suits_winograd(step, kernel_set == "small")))
        steps = mark_resting(steps, RESTING_DEPTH if graph.input_shape[0] == 1 else 0)
    return Schedule(graph, steps, [_call(step, graph, kernel_set) for step in steps], given)


def _call(step: Step, graph: Graph, kernel_set: str) -> Call:
    if step.layer.op in VECTOR_OPS:
        return kernels.vector(step, graph.shapes)
    if kernel_set == "cmsis-nn":
        return cmsis.cmsis_call(step)
    if step.layer.op == "pass":
        return kernels.weightless(step)
    packed = kernel_set == "small"
    # Fusing the pools saves at least this much of the arena, so it can go to batches of tiles.
    batch_bytes = max(prod(shape) for shape in graph.shapes.values()) // 2
    if suits_winograd(step, packed):
        return winograd(step, packed, batch_bytes)
    return kernels.sparse(step) if kernels.suits_sparse(step) else kernels.direct(step, packed)


@dataclass(frozen=True, eq=False)
class _Entry:
    """A step as the template takes it."""

    symbol: str
    probe: Probe
    call: str
    wide: int
    fields: dict[str, int | str]
    arrays: dict[str, np.ndarray]


def cortex_m_network(plan: Schedule) -> Network:
    entries = [_entry(plan, time) for time in range(len(plan.steps))]
    headers = sorted({call.header for call in plan.calls})
    needed = ["eet_layer.h", *headers, *(name for header in headers for name in HEADER_NEEDS.get(header, []))]
    files = {f"src/{name}": source(f"cortex_m/{name}") for name in needed}
    memory = {
        state.name: {"values": state.size, "read_at": plan.offsets[state.name], "made_at": plan.offsets[state.source]}
        for state in plan.graph.states
    }
    definitions = [text for text in plan.shared_code if text]
    files["src/eet_layers.c"] = render(
        "cortex_m/eet_layers.c", headers=headers, definitions=definitions, steps=entries, memory=memory
    )
    uses_cmsis = "eet_cmsis.h" in headers
    return Network(
        files | (cmsis.library_files() if uses_cmsis else {}),
        [entry.probe for entry in entries],
        plan.arena_bytes,
        plan.flash_bytes,
        defines={"OUTPUT_AT": plan.offsets[plan.graph.output.name], "ACCELERATOR_LAYERS": 0},
        described={f"tracker/{CMSIS_FOLDER}": "Arm's CMSIS-NN, under its own licence"} if uses_cmsis else {},
    )


def _entry(plan: Schedule, time: int) -> _Entry:
    step, call, offsets = plan.steps[time], plan.calls[time], plan.offsets
    sources = [offsets[name] for name in step.layer.inputs]
    fields: dict[str, int | str] = {"input": sources[0], "output": offsets[step.layer.name]}
    if call.scratch_bytes:
        fields |= {"scratch": offsets[f"scratch {time}"], "scratch_bytes": call.scratch_bytes}
    for side, (channels, rows, columns) in (("in", step.in_shape), ("out", step.out_shape)):
        fields |= {f"{side}_rows": rows, f"{side}_columns": columns, f"{side}_channels": channels}
    return _Entry(
        symbol=f"step{time}",
        probe=Probe(step.origin, call.kernel, *step.out_shape, step.tensor, step.pooled_by),
        call=f"{call.function}(&layer, arena{call.extra_argument})",
        wide=int(step.layer.wide),
        fields=fields | call.fields,
        arrays=call.arrays | ({"operands": np.array(sources, np.uint32)} if "operand_count" in call.fields else {}),
    )
