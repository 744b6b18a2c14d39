"""Tracks: one row per window."""

import csv
from typing import TextIO

from eetdeploy.events.windows import Windows
from eetdeploy.graph.heads import Estimates


def write_track(stream: TextIO, windows: Windows, estimates: Estimates) -> None:
    """CSV. `t_us` is the window's end, and x and y are exact: 1/256 pixel has eight decimals."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["t_us", "x", "y", "status", "confidence"])
    for index, position in enumerate(estimates.positions.tolist()):
        time = "" if windows.t_end is None else windows.t_end[index]
        place = [*position, "fresh"] if estimates.visible[index] else ["", "", "not_visible"]
        writer.writerow([time, *place, f"{estimates.confidence[index] / 255:.3f}"])
