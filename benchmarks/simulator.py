"""The simulator's event rates and pictures beside those of real recordings.

python benchmarks/simulator.py 3et_plus/event_data/test/5_2/5_2.h5 eye_data/user9/0/events.aerdat --out sheet.png
"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from eetdeploy.events.roi import Roi
from eetdeploy.events.windows import Windows
from eetdeploy.recordings.recording import Recording
from eetdeploy.simulation.recording import RULES, simulate_users
from eetdeploy.workflows.streams import find_setup

PERCENTILES = (5, 25, 50, 75, 90, 99)


def real_windows(path: Path) -> list[Windows]:
    recording = Recording(path)
    setup = find_setup(recording, recording.sensor and Roi(0, 0, *recording.sensor))
    return [cut.windows for cut in setup.cuts(RULES["sensor"])]


def rates(parts: Sequence[Windows]) -> list[str]:
    counts = np.concatenate([np.diff(windows.offsets) for windows in parts])
    on = sum(int(windows.p.sum()) for windows in parts) / counts.sum()
    return [*(f"{value:,.0f}" for value in (*np.percentile(counts, PERCENTILES), counts.mean())), f"{on:.0%}"]


def draw(axes: np.ndarray, name: str, parts: Sequence[Windows]) -> None:
    """The window at each of the percentiles."""
    ranked = sorted(((w, index) for w in parts for index in range(len(w))), key=lambda at: len(at[0].events(at[1])[0]))
    for axis, percentile in zip(axes, PERCENTILES, strict=True):
        windows, index = ranked[len(ranked) * percentile // 100]
        x, y, p = windows.events(index)
        axis.scatter(x, y, 1, np.where(p, "tab:red", "tab:blue"), linewidths=0)
        axis.set(xlim=(0, windows.sensor[0]), ylim=(windows.sensor[1], 0), xticks=[], yticks=[], title=f"{len(x):,}")
    axes[0].set_ylabel(name)


@click.command()
@click.argument("recordings", type=Path, nargs=-1, required=True)
@click.option("--out", type=Path, help="Also draw a sheet of windows.")
def main(recordings: tuple[Path, ...], out: Path | None) -> None:
    """Events per 10 ms on the whole sensor, without hot pixels in the real ones."""
    sources = {Recording(path).layout.name: real_windows(path) for path in recordings}
    simulated = list(simulate_users(100, 256, scene="sensor"))
    rows = [[name, *rates(parts)] for name, parts in (sources | {"100 simulated eyes": simulated}).items()]
    click.echo(tabulate(rows, ["", *(f"{p}%" for p in PERCENTILES), "Mean", "ON"], "github", disable_numparse=True))
    if out:
        shown = sources | {windows.user: [windows] for windows in simulated[:4]}
        figure = Figure((15, 2.1 * len(shown)), layout="constrained")
        for axes, (name, parts) in zip(figure.subplots(len(shown), len(PERCENTILES)), shown.items(), strict=True):
            draw(axes, name, parts)
        figure.savefig(out)


if __name__ == "__main__":
    main()
