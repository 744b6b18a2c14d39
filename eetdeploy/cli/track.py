import io
import logging
from pathlib import Path

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import show
from eetdeploy.errors import InputError
from eetdeploy.events.window_file import read_windows
from eetdeploy.files import refuse_existing, write_file
from eetdeploy.scoring.tracks import write_track
from eetdeploy.workflows.models import estimator
from eetdeploy.workflows.run import Run

log = logging.getLogger(__name__)


@click.command("track")
@click.argument("file", type=options.PATH)
@options.model
@click.option("--out", type=options.PATH, metavar="FILE", help="[default: standard output]")
@click.option("--format", type=click.Choice(["csv"]), default="csv", show_default=True, expose_value=False)
@options.run
@options.overwrite
@options.as_json
def command(file: Path, model: str | None, out: Path | None, folder: Path, overwrite: bool, as_json: bool) -> None:
    """Write the pupil's position in each window of a window file, exactly as the firmware computes it.

    \b
    Example: eetdeploy track windows/sim1.h5 --model eetnet-nano --out track.csv
    """
    if out:
        refuse_existing(out, overwrite)
        if out.exists() and file.exists() and out.samefile(file):
            raise InputError(f"--out {out} is the file to be tracked; choose another")
    elif as_json:
        raise InputError("with --json the track cannot go to standard output; add --out FILE")
    tracker, windows = estimator(Run.open(folder), model), read_windows(file)
    estimates, text = tracker.estimate(windows), io.StringIO()
    write_track(text, windows, estimates)
    if out is None:
        click.echo(text.getvalue(), nl=False)
        return
    write_file(out, text.getvalue())
    hidden = int((~estimates.visible).sum())
    message = f"Wrote {len(windows):,} rows to {out}; the pupil is not visible in {hidden:,}"
    show({"out": out, "windows": len(windows), "not_visible": hidden}, as_json, message)
