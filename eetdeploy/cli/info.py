from dataclasses import asdict, astuple
from pathlib import Path

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import facts, shape, show, table
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import model_hash
from eetdeploy.targets.max78000.placement import broken_rule
from eetdeploy.workflows.models import integer_model
from eetdeploy.workflows.run import Run


@click.command("info")
@click.argument("subject", metavar="[FILE|MODEL]", required=False)
@click.option("--model", metavar="MODEL", help="The same as the argument.")
@options.run
@options.as_json
def command(subject: str | None, model: str | None, folder: Path, as_json: bool) -> None:
    """Describe a window file, or a model layer by layer. Without an argument, the run's newest model.

    \b
    Example: eetdeploy info eetnet-r1248
    """
    if subject and _is_window_file(Path(subject)):
        _show_windows(Path(subject), as_json)
    else:
        _show_model(integer_model(Run.open(folder), subject or model), as_json)


def _is_window_file(path: Path) -> bool:
    if path.suffix.lower() in (".h5", ".hdf5") or not path.is_file():
        return path.suffix.lower() in (".h5", ".hdf5")
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def _show_model(model: Model, as_json: bool) -> None:
    graph, rule = model.graph, broken_rule(model.graph)
    layers = [
        {
            "name": layer.name,
            "operation": layer.describe(),
            "output": graph.shapes[layer.name],
            "bits": None if layer.weight is None else layer.bits,
            "shift": None if layer.weight is None or layer.wide else layer.shift,
            "weight_bytes": layer.weight_bytes,
            "macs": graph.macs_of(layer),
        }
        for layer in graph.layers
    ]
    parts = {"recipe": model.recipe, "head": model.head, "rule": model.rule}
    result = {"name": model.name, "hash": model_hash(model), "weight_bytes": graph.weight_bytes, "macs": graph.macs}
    result |= {key: part and asdict(part) for key, part in parts.items()}
    summary = {
        "Model": f"{model.name}, hash {model_hash(model)}",
        "Trained on": model.trained_on,
        "Window rule": model.rule,
        "Frame": model.recipe,
        "Input": shape(graph.input_shape),
        "Head": model.head,
        "MAX78000": rule or "fits",
    }
    rows = [list((layer | {"output": shape(graph.shapes[str(layer["name"])])}).values()) for layer in layers]
    rows.append(["total", "", "", None, None, graph.weight_bytes, graph.macs])
    headers = ["layer", "operation", "output", "bits", "shift", "weight bytes", "multiply-adds"]
    show(result | {"provenance": model.provenance, "layers": layers}, as_json, facts(summary), table(headers, rows))


def _show_windows(path: Path, as_json: bool) -> None:
    from eetdeploy.events.window_file import read_windows

    windows = read_windows(path)
    first, last = (
        (int(windows.t.min()), int(windows.t.max())) if windows.t is not None and len(windows.t) else (None, None)
    )
    counts = {"events": len(windows.x), "on": int(windows.p.sum()), "labelled": int(windows.labelled.sum())}
    place = {"width": windows.sensor[0], "height": windows.sensor[1], "roi": astuple(windows.roi)}
    summary = {
        "User": windows.user,
        "Windows": f"{len(windows):,}: {counts['labelled']:,} labelled, {windows.hidden.sum():,} with a hidden pupil",
        "Window rule": windows.rule,
        "Events": f"{counts['events']:,}, of which {counts['on']:,} ON",
        "Time": "none stored" if first is None else f"{first} to {last} us",
        "Sensor": shape(windows.sensor),
        "ROI": ",".join(map(str, astuple(windows.roi))),
    }
    result = counts | place | {"t_first": first, "t_last": last, "windows": len(windows), "user": windows.user}
    show(result, as_json, facts(summary))
