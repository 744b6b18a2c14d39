"""Gathers what a run's report shows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eetdeploy.errors import InputError
from eetdeploy.events.splits import natural_order
from eetdeploy.events.windows import Windows
from eetdeploy.files import read_json, reading
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model, model_hash
from eetdeploy.report.content import Content, LayerPlace, Variant
from eetdeploy.scoring.metrics import score, summarize
from eetdeploy.targets.max78000.placement import plan_network
from eetdeploy.targets.max78000.rules import RuleBroken
from eetdeploy.workflows.data import held_out
from eetdeploy.workflows.models import FLOAT, estimator
from eetdeploy.workflows.run import SWEEP_FORMAT, SWEEP_VERSION, Run
from eetdeploy.workflows.sweep import size_of


def gather(run: Run) -> Content:
    """About the run's newest model. For a sweep alone, about its best on the validation users."""
    title, swept, best = run.folder.resolve().name, [], None
    if (table := run.folder / "sweep.json").exists():
        rows = read_json(table, SWEEP_FORMAT, SWEEP_VERSION, "run the sweep again")["rows"]
        with reading(table, "run the sweep again"):
            swept = [
                Variant(r["model"], r["weight_bytes"], r["accelerator_cycles"], r["val_px"], r["mean_px"]) for r in rows
            ]
            winner = min(rows, key=lambda row: row["val_px"] or float("inf"))
            best = (run.folder / winner["file"]).parent.parent, winner["bits"]
    if run.float_history is None and best:
        return replace(_about(title, Run.open(best[0]), best[1], compare=False), variants=swept)
    content = _about(title, run, next(reversed(run.models), None), compare=True)
    return replace(content, variants=content.variants + swept)


def _about(title: str, run: Run, bits: str | None, compare: bool) -> Content:
    if run.settings is None or run.float_history is None:
        raise InputError(
            f"{run.folder} has no trained network to report on; run `eetdeploy qat`, or choose another --run"
        )
    settings, recordings = run.settings, held_out(run, ())
    subject = estimator(run, str(run.model_path(bits)) if bits else FLOAT)
    head, estimates = subject.tracker_parts()[1], [subject.estimate(windows) for windows in recordings]
    per_user = {}
    for user in natural_order(windows.user for windows in recordings if windows.labelled.any()):
        own = [number for number, windows in enumerate(recordings) if windows.user == user]
        per_user[user] = summarize([recordings[n] for n in own], [estimates[n] for n in own], head)
    facts = {
        "Network": str(settings.design),
        "Data": ", ".join(Path(path).name for path in settings.data) or "simulated",
    }
    facts |= {"Split": str(settings.split)} | ({"Hash": model_hash(subject)} if isinstance(subject, Model) else {})
    places, misfit = _places(subject) if isinstance(subject, Model) else ([], None)
    return Content(
        title=title,
        subject=subject.name if isinstance(subject, Model) else "The float network",
        facts=facts,
        scored_on="test" if settings.split.test else "validation",
        metrics=summarize(recordings, estimates, head),
        per_user=per_user,
        recordings=recordings,
        estimates=estimates,
        histories={"float": run.float_history}
        | {f"bits {key}": record["history"] for key, record in run.models.items()},
        layers=run.models[bits]["layers"] if bits else [],
        variants=[_variant(run, key, recordings) for key in run.models] if compare else [],
        places=places,
        misfit=misfit,
    )


def _variant(run: Run, bits: str, recordings: Sequence[Windows]) -> Variant:
    model = load_model(run.model_path(bits))
    size, validation = size_of(model), run.models[bits]["validation"]
    return Variant(
        model.name,
        size["weight_bytes"],
        size["accelerator_cycles"],
        validation["mean_px"],
        score(model, recordings).mean_px,
    )


def _places(model: Model) -> tuple[list[LayerPlace], str | None]:
    try:
        plan = plan_network(model.graph)
    except RuleBroken as error:
        return [], str(error)
    return [LayerPlace(p.name, p.processors, p.columns, p.reads, p.writes) for p in plan.layers], None
