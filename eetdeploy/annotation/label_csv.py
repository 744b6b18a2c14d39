"""Labels as a table, which `prepare --labels` reads again."""

import csv
import math
from pathlib import Path

from eetdeploy.annotation.annotations import Annotations
from eetdeploy.events.label_sources import SOURCE_NAMES, WITHOUT_LABEL
from eetdeploy.files import replacing
from eetdeploy.recordings.labels import instants

COLUMNS = ("t_us", "x", "y", "visible", "source", "quality", "window")


def write_label_csv(path: Path, labels: Annotations) -> None:
    """A row per window. No cell holds a user's text, so none can be a formula."""
    times = [""] * len(labels) if labels.t_end is None else instants(labels.t_end, labels.outline.rule)
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        rows = zip(times, labels.center, labels.visible, labels.source, labels.quality, strict=True)
        for index, (time, center, visible, source, quality) in enumerate(rows):
            place = [f"{value:.2f}" if visible and math.isfinite(value) else "" for value in center]
            known = "" if source in WITHOUT_LABEL else visible
            writer.writerow([time, *place, known, SOURCE_NAMES[source], f"{quality:.4f}", index])
