"""The MAX78000's part of a firmware project."""

import io
from math import prod

import numpy as np

from eetdeploy.graph.layers import Shape
from eetdeploy.graph.model import Model
from eetdeploy.hardware.project import Probe
from eetdeploy.targets.firmware import Network
from eetdeploy.targets.known_answer import known_answer
from eetdeploy.targets.max78000 import registers
from eetdeploy.targets.max78000.description import describe
from eetdeploy.targets.max78000.geometry import ceil_div, passes_for
from eetdeploy.targets.max78000.plan import Plan
from eetdeploy.targets.max78000.weights import bias_runs, weight_runs
from eetdeploy.targets.templates import render, source

DRIVER_FLASH_BYTES = 2000


def accelerator_network(model: Model, plan: Plan) -> Network:
    graph, weights, biases = model.graph, weight_runs(plan), bias_runs(plan)
    tables = {
        "init": registers.init_writes(plan),
        "layer": registers.layer_writes(plan),
        "start": registers.start_writes(plan),
    }
    tensors = {
        p.name: _tensor(p.geometry.out_shape, p.out_processors, p.out_offset, p.geometry.gap, p.geometry.layer.wide)
        for p in plan.layers
    }
    files = {
        f"tracker/{name}": source(f"max78000/{name}") for name in ("cnn.c", "cnn.h", "cnn_data.h", "eet_network.c")
    }
    files |= {
        "tracker/cnn_data.c": render(
            "max78000/cnn_data.c",
            tables=tables,
            bias_runs=biases,
            input_tensor=_input_tensor(plan),
            layer_tensors=tensors,
        ),
        "tracker/cnn_weights.c": render("max78000/cnn_weights.c", weight_runs=weights),
        "sdk.mk": source("max78000/sdk.mk"),
        "network.yaml": describe(plan).encode(),
        "sample_input.npy": _sample_input(model),
    }
    table_bytes = 8 * sum(map(len, tables.values())) + sum(8 + run.values.nbytes for run in weights + biases)
    output_bytes = prod(graph.output_shape) * (4 if graph.output.wide else 1)
    return Network(
        files,
        probes=[
            Probe(p.name, "accelerator", *p.geometry.out_shape, tensor=p.name if p.name in graph.shapes else None)
            for p in plan.layers
        ],
        arena_bytes=4 * (ceil_div(prod(graph.input_shape), 4) + ceil_div(output_bytes, 4)),
        flash_bytes=table_bytes + 16 * len(tensors) + DRIVER_FLASH_BYTES,
        defines={"QUADRANTS": sum(1 << quadrant for quadrant in plan.quadrants)},
        described={
            "tracker/cnn.h": "The accelerator alone, with the functions of the vendor's projects",
            "sdk.mk": "The build through the vendor's SDK, used when `MAXIM_PATH` is set",
            "network.yaml": "The description for the vendor's generator, with `sample_input.npy`",
        },
    )


def _tensor(shape: Shape, processors: range, offset: int, gap: int = 0, wide: bool = False) -> dict[str, int]:
    return {
        "pixels": shape[1] * shape[2],
        "channels": shape[0],
        "offset": offset,
        "first_processor": processors[0],
        "processors": len(processors),
        "passes": passes_for(shape[0]),
        "spacing": gap + 1,
        "wide": int(wide),
    }


def _input_tensor(plan: Plan) -> dict[str, int]:
    reader = plan.input_reader
    shape, processors = reader.geometry.in_shape, reader.processors
    if reader.geometry.packed_input:
        shape, processors = (4, 1, ceil_div(prod(shape), 4)), range(processors[0], processors[0] + 4)
    return _tensor(shape, processors, reader.in_offset)


def _sample_input(model: Model) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(known_answer(model).frame, np.int64))
    return buffer.getvalue()
