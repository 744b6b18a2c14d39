from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import facts, show
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.settings import Request


@click.command("train")
@options.training
@options.design
def command(folder: Path, as_json: bool, **request: Any) -> None:
    """Train a float network, and keep its best epoch on the validation users. Run it again to resume.

    \b
    Example: eetdeploy train --data windows --val-users 19 --test-users 5,15
    Example: eetdeploy train --init eetnet-nano --data my-windows
    """
    from eetdeploy.workflows.train import train

    run = Run.open(folder)
    train(run, Request(**request))
    epoch, best = min(enumerate(run.float_history or [], 1), key=lambda entry: entry[1]["cost"])
    error = "no estimate" if best["val_px"] is None else f"{best['val_px']:.2f} px"
    text = facts({"Float network": run.float_path, "Best epoch": epoch, "Validation": error} | fine_tuning_facts(run))
    result = {"network": run.float_path, "best_epoch": epoch, "val_px": best["val_px"]}
    show(result | (run.fine_tuning or {}), as_json, text)


def fine_tuning_facts(run: Run) -> dict[str, str]:
    lines = {}
    for moment, found in (run.fine_tuning or {}).items():
        error = "no estimate"
        if found["mean_px"] is not None:
            share = f"{found['coverage']:.1%} of {found['windows']:,}"
            error = f"{found['mean_px']:.2f} px in float, on {share} validation windows"
        lines[f"{moment.capitalize()} fine-tuning"] = error
    return lines
