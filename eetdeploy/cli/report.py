from pathlib import Path

import click

from eetdeploy.cli import options
from eetdeploy.cli.output import show
from eetdeploy.files import refuse_existing, write_file
from eetdeploy.workflows.report import gather
from eetdeploy.workflows.run import Run


@click.command("report")
@click.option("--out", type=options.PATH, metavar="FILE", help="[default: report.html in the run, which is renewed]")
@options.run
@options.overwrite
@options.as_json
def command(out: Path | None, folder: Path, overwrite: bool, as_json: bool) -> None:
    """Write one self-contained HTML page about a run or a sweep.

    \b
    Example: eetdeploy report --out report.html
    """
    from eetdeploy.report.page import render_report

    path = out or folder / "report.html"
    refuse_existing(path, overwrite or out is None)
    write_file(path, render_report(gather(Run.open(folder))))
    show({"out": path}, as_json, f"Wrote {path}")
