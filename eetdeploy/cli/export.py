import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import facts, show, table
from eetdeploy.graph.model_file import model_hash
from eetdeploy.hardware.chips import chips
from eetdeploy.hardware.project import ON_ACCELERATOR
from eetdeploy.targets.max78000 import cost
from eetdeploy.targets.max78000.description import vendor_faults
from eetdeploy.targets.max78000.plan import Plan
from eetdeploy.workflows.export import Choices, Export, prepare_export
from eetdeploy.workflows.models import integer_model
from eetdeploy.workflows.run import Run

log = logging.getLogger(__name__)


@click.command("export")
@options.model
@click.option("--target", type=click.Choice([*chips(), "onnx"], case_sensitive=False))
@click.option("--board", metavar="BOARD", help="A shipped board's name, or a TOML file.  [default: by target]")
@click.option(
    "--kernels",
    type=click.Choice(["cmsis-nn", "fast", "small"], case_sensitive=False),
    help="For an STM32.  [default: cmsis-nn]",
)
@click.option("--out", type=options.PATH, metavar="DIR", help="[default: a folder in the run's exports]")
@click.option("--library", is_flag=True, help="Only the tracker, to add to your own Make or CMake project.")
@click.option("--prefix", metavar="NAME", help="Of the tracker's C names and files.  [default: eet]")
@click.option("--checkpoint", is_flag=True, help="For the MAX78000: also write the weights for the vendor's generator.")
@options.run
@options.overwrite
@options.as_json
def command(model: str | None, out: Path | None, folder: Path, overwrite: bool, as_json: bool, **choices: Any) -> None:
    """Write a firmware project, a library or ONNX files. Exporting again replaces our files, unless you edited them.

    \b
    Example: eetdeploy export --model eetnet-nano --target stm32u5 --kernels fast --out fw
    Example: eetdeploy export --model aissm-nano --target max78000 --library --prefix left --out Lib/left
    """
    export = prepare_export(integer_model(Run.open(folder), model), Choices(**choices))
    digest = model_hash(export.model)
    kind = [export.target, export.kernels, export.prefix if export.library else None, digest[:8]]
    out = out or folder / "exports" / "-".join(filter(None, kind))
    export.write(out, overwrite)
    result = {"out": out, "target": export.target, "hash": digest, "trained_on": export.model.trained_on}
    probes = export.network.probes if export.network else []
    cpu_layers = list(dict.fromkeys(probe.layer for probe in probes if probe.kernel != ON_ACCELERATOR))
    summary = {
        "Model": f"{export.model.name}, hash {digest}",
        "Trained on": export.model.trained_on,
        "Board": export.board and export.board.name,
        "On the CPU": ", ".join(cpu_layers) if export.plan and cpu_layers else None,
        "Needs at most": export.needs,
        "Written to": out,
    }
    details, text = _layout(export.plan) if export.plan else _kernel_sets(export)
    show(result | (asdict(export.needs) if export.needs else {}) | details, as_json, text, facts(summary))


def _layout(plan: Plan) -> tuple[dict[str, Any], str]:
    for fault in vendor_faults(plan):
        log.warning(f"Warning: {fault}; this project is not affected")
    layers = [
        {
            "layer": placed.name,
            "processors": _span(placed.processors, "d"),
            "input": _span(placed.reads, "#06x"),
            "output": _span(placed.writes, "#06x"),
            "weight_columns": _span(placed.columns, "d"),
            "cycles": cost.layer_cycles(placed),
        }
        for placed in plan.layers
    ]
    cycles, estimates = cost.network_cycles(plan), cost.estimates(plan)
    summary = {"Accelerator cycles, estimated": f"{cycles:,} ({1000 * cycles / cost.CLOCK_HZ:.2f} ms at 50 MHz)"}
    summary |= {f"{name.replace('_', ' ').capitalize()}, estimated": str(value) for name, value in estimates.items()}
    rows = table([key.replace("_", " ") for key in layers[0]], [list(layer.values()) for layer in layers])
    details = {
        "layers": layers,
        "accelerator_cycles": cycles,
        "estimates": {k: asdict(v) for k, v in estimates.items()},
    }
    return details, f"{rows}\n\n{facts(summary)}"


def _span(numbers: range, form: str) -> str:
    return f"{numbers[0]:{form}}-{numbers[-1]:{form}}" if numbers else ""


def _kernel_sets(export: Export) -> tuple[dict[str, Any], str]:
    if not (export.kernels and export.board):
        return {}, ""
    baseline = export.alternatives["cmsis-nn"].instructions
    sets = {
        name: asdict(each.needs)
        | {"estimated_speedup": baseline / each.instructions, "fits": each.needs.fits(export.board)}
        for name, each in export.alternatives.items()
    }
    rows = [
        [name, each["flash_bytes"] / 1024, each["ram_bytes"] / 1024, each["estimated_speedup"], remark]
        for name, each in sets.items()
        for remark in ["exported" if name == export.kernels else "" if each["fits"] else "does not fit"]
    ]
    return {"kernels": export.kernels, "kernel_sets": sets}, table(
        ["kernels", "flash, KiB", "RAM, KiB", "estimated speed-up", ""], rows, ".1f"
    )
