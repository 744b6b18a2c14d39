from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options, stream_options
from eetdeploy.cli.options import Number
from eetdeploy.cli.output import show, table
from eetdeploy.errors import CheckFailed, InputError
from eetdeploy.graph.model import Model
from eetdeploy.scoring.gates import failed_gates
from eetdeploy.scoring.metrics import Estimator, Metrics
from eetdeploy.workflows.evaluate import evaluate
from eetdeploy.workflows.models import estimator
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.streams import Labelling, StreamOptions

ROWS = {
    "windows": ("Labelled windows", ","),
    "coverage": ("With an estimate", ".1%"),
    "mean_px": ("Mean distance, px", ".2f"),
    "median_px": ("Median distance, px", ".2f"),
    "p95_px": ("95th percentile, px", ".2f"),
    "mae_px": ("Mean absolute error, px", ".2f"),
    "block_px": ("Mean block distance, px", ".2f"),
    "mean_deg": ("Mean angle, degrees", ".2f"),
    "p5": ("Within 5 px", ".1%"),
    "p10": ("Within 10 px", ".1%"),
    "p15": ("Within 15 px", ".1%"),
    "hidden_recall": ("Hidden pupils called so", ".1%"),
}


@click.command("eval")
@options.model
@click.option("--data", type=options.PATH, multiple=True, help="Window files, or labelled recordings. May be repeated.")
@click.option("--users", type=options.CommaList(), help="[default: the run's test users, or all in --data]")
@click.option("--against", metavar="MODEL", help="A second model to score, or float.")
@click.option("--max-loss-px", type=Number(), help="Exit 1 if the mean distance exceeds that of --against by more.")
@click.option("--max-px", type=Number(0), help="Exit 1 if the mean distance is larger.")
@click.option("--min-coverage", type=Number(0, 1), help="Exit 1 if a smaller share of windows gets an estimate.")
@click.option("--deg-per-px", type=Number(0, min_open=True), help="Your rig's scale, for the error in degrees.")
@click.option("--keep-events", type=Number(0, 1), help="Keep only this share of the events, chosen at random.")
@click.option(
    "--resolution",
    metavar="WxH",
    callback=stream_options.numbers_like(2, "80x60"),
    help="Score in pixels of this size, as 3ET+ does at 80x60.",
)
@options.reviewed_only
@stream_options.labels
@stream_options.stream
@options.run
@options.as_json
def command(
    model: str | None, data: tuple[Path, ...], users: list[str] | None, against: str | None, as_json: bool, **rest: Any
) -> None:
    """Score a model on labelled windows or recordings, in sensor pixels. With a limit, it is a gate for CI.

    \b
    Example: eetdeploy eval --against float --max-loss-px 0.5
    """
    gates = {name: rest.pop(name) for name in ("max_loss_px", "max_px", "min_coverage")}
    if gates["max_loss_px"] is not None and against is None:
        raise InputError("--max-loss-px needs something to compare with; add --against float, or --against MODEL")
    run = Run.open(rest.pop("folder"))
    estimators = [estimator(run, model), *([estimator(run, against)] if against else [])]
    stream, labelling = stream_options.take(StreamOptions, rest), stream_options.take(Labelling, rest)
    scores = evaluate(estimators, run, data, users, stream, labelling, reviewed=rest.pop("reviewed_only"), **rest)
    failures = failed_gates(scores[0], scores[1] if against else None, **gates)
    result = asdict(scores[0]) | ({"against": asdict(scores[1])} if against else {}) | {"passed": not failures}
    size = rest["resolution"]
    unit = f"Pixels are those of {size[0]} x {size[1]}." if size else "Pixels are the sensor's."
    show(result | {"resolution": size}, as_json, _table(estimators, scores), unit)
    if failures:
        raise CheckFailed("; ".join(failures))


def _table(estimators: list[Estimator], scores: list[Metrics]) -> str:
    rows = [
        [label, *("" if getattr(each, key) is None else format(getattr(each, key), form) for each in scores)]
        for key, (label, form) in ROWS.items()
    ]
    for movement in scores[0].by_movement:
        errors = [each.by_movement[movement]["mean_px"] for each in scores]
        rows.append([f"Mean distance in {movement}s, px", *("" if px is None else f"{px:.2f}" for px in errors)])
    names = [each.name if isinstance(each, Model) else "float" for each in estimators]
    if len(set(names)) < len(names):
        names[1] += " (--against)"
    return table(["", *names], [row for row in rows if any(row[1:])])
