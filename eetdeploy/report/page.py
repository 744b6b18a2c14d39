"""Fills in the page. Jinja escapes every value, so names stay text."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from eetdeploy.report import figures
from eetdeploy.report.content import Content
from eetdeploy.scoring.metrics import errors

EXAMPLES = 4


def render_report(content: Content) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = lambda value, form: "none" if value is None else format(value, form)
    distances = [np.hypot(*errors(*pair).T) for pair in zip(content.recordings, content.estimates, strict=True)]
    ranked = sorted(
        (float(each[index]), number, int(index))
        for number, each in enumerate(distances)
        for index in np.flatnonzero(np.isfinite(each))
    )
    examples = {"best": ranked[:EXAMPLES], "worst": ranked[::-1][:EXAMPLES]}
    return environment.get_template("page.html.j2").render(
        vars(content),
        figures=figures,
        distances=np.array([entry[0] for entry in ranked]),
        examples={kind: [_example(content, *entry) for entry in entries] for kind, entries in examples.items()},
    )


def _example(content: Content, distance: float, recording: int, index: int) -> dict[str, Any]:
    windows = content.recordings[recording]
    picture = figures.window_picture(windows, index, content.estimates[recording].positions[index])
    return {"user": windows.user, "index": index, "distance": distance, "picture": picture}
