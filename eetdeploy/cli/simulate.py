from pathlib import Path

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import show
from eetdeploy.events.window_file import write_windows
from eetdeploy.files import refuse_existing
from eetdeploy.simulation.recording import DEFAULT_BLINKS, DEFAULT_USERS, DEFAULT_WINDOWS, simulate_users


@click.command("simulate")
@click.option("--out", type=options.PATH, metavar="DIR", help="[default: windows in the run's folder]")
@click.option("--users", type=click.IntRange(1, 1000), default=DEFAULT_USERS, show_default=True, help="Different eyes.")
@click.option("--windows", type=click.IntRange(1, 50_000), default=DEFAULT_WINDOWS, show_default=True, help="Per user.")
@click.option("--blinks", type=options.Number(0, 0.9), default=DEFAULT_BLINKS, show_default=True, help="Share of time.")
@click.option("--seed", type=options.SEED, default=0, show_default=True)
@options.run
@options.overwrite
@options.as_json
def command(
    out: Path | None, users: int, windows: int, blinks: float, seed: int, folder: Path, overwrite: bool, as_json: bool
) -> None:
    """Write one window file per simulated user: an eye that moves and blinks, in windows of 5 ms.

    \b
    Example: eetdeploy simulate --out windows
    """
    out = out or folder / "windows"
    paths = [out / f"sim{number}.h5" for number in range(1, users + 1)]
    for path in paths:
        refuse_existing(path, overwrite)
    for path, recording in zip(paths, simulate_users(users, windows, seed, blinks), strict=True):
        write_windows(path, recording)
    show({"files": paths, "windows": users * windows}, as_json, f"Wrote {users} files of {windows} windows to {out}")
