from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options
from eetdeploy.cli.options import CommaList
from eetdeploy.cli.output import show, table
from eetdeploy.training.bits import normal_form
from eetdeploy.workflows.parents import find_parent
from eetdeploy.workflows.settings import Request
from eetdeploy.workflows.sweep import sweep, variants

COLUMNS = ("model", "seed", "val_px", "float_px", "mean_px", "block_px", "coverage", "weight_bytes", "max78000")


@click.command("sweep")
@click.option("--bits", multiple=True, metavar="LIST", help="Presets, or one width per layer. May be repeated.")
@click.option(
    "--arch", "archs", type=CommaList(options.ARCHITECTURE), help="From eetnet, eetnet-nano, aissm, aissm-nano."
)
@click.option("--head", "heads", type=CommaList(options.HEAD), help="From regression, grid.")
@click.option("--hidden", "hiddens", type=CommaList(options.HIDDEN), help="Sizes of EETnet's hidden layer.")
@click.option("--input", "inputs", type=CommaList(options.INPUT), help="From drop, fold.")
@click.option("--variant", "kinds", type=CommaList(options.VARIANT), help="AISSM and its baselines.")
@click.option("--seed", "seeds", type=CommaList(options.SEED), help="Seeds to repeat each variant with.")
@options.training
@options.float_epochs
def command(folder: Path, bits: tuple[str, ...], float_epochs: int | None, as_json: bool, **rest: Any) -> None:
    """Train and score every combination of the lists, and write sweep.csv. Run it again to resume.

    Without lists, it is the EETnet paper's study: both heads at the five presets, hidden sizes 128 and 256,
    and a folded input.

    \b
    Example: eetdeploy sweep --data windows --head regression,grid --bits 8,4,1248
    """
    lists = {name: rest.pop(name) or () for name in ("archs", "heads", "hiddens", "inputs", "kinds", "seeds")}
    if rest["init"]:
        parent = find_parent(rest["init"]).design
        defaults = zip(("archs", "heads", "hiddens", "inputs", "kinds"), astuple(parent), strict=True)
        lists |= {name: [value] for name, value in defaults if not lists[name]}
    chosen = variants(bits=[widths for value in bits for widths in _split_presets(value)], **lists)
    rows = sweep(folder, Request(**rest), chosen, float_epochs)
    note = f"float_px and mean_px are on the {rows[0]['scored_on']} users. The whole table: {folder / 'sweep.csv'}"
    show({"rows": rows}, as_json, table(COLUMNS, [[row[key] for key in COLUMNS] for row in rows]), note)


def _split_presets(value: str) -> list[str]:
    """A list of presets names none twice, and a width per layer always repeats one."""
    parts = normal_form(value).split(",")
    per_layer = all(part.isdigit() and len(part) == 1 for part in parts) and len(set(parts)) < len(parts) > 2
    return [",".join(parts)] if per_layer else parts
