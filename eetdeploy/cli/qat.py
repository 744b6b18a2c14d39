from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import facts, show, table
from eetdeploy.cli.stream_options import take
from eetdeploy.cli.train import fine_tuning_facts
from eetdeploy.events.windows import PAPER_RULE, RuleChoice
from eetdeploy.graph.model_file import model_hash
from eetdeploy.training.bits import normal_form
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.settings import Request

COLUMNS = {
    "name": "layer",
    "bits": "bits",
    "weight_scale": "weight scale",
    "output_scale": "output scale",
    "shift": "shift",
    "saturation": "saturation",
}


@click.command("qat")
@click.option("--bits", default="8", show_default=True, help="8, 4, all4, 2248, 1248, or a width per layer: 2,4,4,...")
@options.training
@options.float_epochs
@options.design
@options.window_rule
def command(folder: Path, bits: str, float_epochs: int | None, as_json: bool, **request: Any) -> None:
    """Make an integer model by quantization-aware training, with the run's data and split.

    If the run has no float network, it is trained first. The model cuts streams as its window files were cut,
    unless you give it a window rule here.

    \b
    Example: eetdeploy qat --bits 1248 --data windows --val-users 19 --test-users 5,15
    Example: eetdeploy qat --init eetnet-nano --data my-windows
    """
    from eetdeploy.workflows.train import quantize

    run, bits = Run.open(folder), normal_form(bits)
    choice = take(RuleChoice, request)
    rule = choice.applied_to(PAPER_RULE) if choice != RuleChoice() else None
    model = quantize(run, Request(**request), bits, float_epochs, rule)
    record = run.models[bits]
    layers = [{key: layer[key] for key in COLUMNS} for layer in record["layers"]]
    errors = {"val_px": record["validation"]["mean_px"], "float_val_px": record["float_validation"]["mean_px"]}
    integer, parent = ("no estimate" if error is None else f"{error:.2f} px" for error in errors.values())
    result = {"model": run.model_path(bits), "hash": model_hash(model), "weight_bytes": model.graph.weight_bytes}
    show(
        result | errors | (run.fine_tuning or {}) | {"layers": layers},
        as_json,
        table(list(COLUMNS.values()), [list(layer.values()) for layer in layers], ("", "", ".3g", ".3g", "", ".2%")),
        facts(
            {
                "Model": f"{model.name}, in {run.model_path(bits)}",
                "Weight bytes": model.graph.weight_bytes,
                "Validation": f"{integer} (float: {parent})",
            }
            | fine_tuning_facts(run)
        ),
    )
