from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options, stream_options
from eetdeploy.cli.output import facts, show, table
from eetdeploy.devices.verdict import Verdict
from eetdeploy.errors import CheckFailed, InputError
from eetdeploy.hardware.project import Project
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.streams import StreamOptions
from eetdeploy.workflows.verify import DEFAULT_WINDOWS, verify

PLACES = {
    "unicorn": "Unicorn, an emulator: cycles and time are estimates",
    "qemu": "QEMU, an emulator",
    "board": "the board: cycles are from its counter",
}
GATES = {"max_cycles": "cycles_max", "max_ram": "ram_bytes", "max_flash": "flash_bytes"}


@click.command("verify")
@click.argument("project", type=options.PATH)
@click.option(
    "--data",
    type=options.PATH,
    multiple=True,
    help="A recording, a window file or a folder of the latter. May be repeated.",
)
@click.option("--users", type=options.CommaList(), help="[default: the run's test users, or all in --data]")
@click.option(
    "--limit", type=click.IntRange(1), help=f"Windows to check.  [default: {DEFAULT_WINDOWS}, or all of a recording]"
)
@click.option("--emulator", type=click.Choice(["unicorn", "qemu"], case_sensitive=False), help="[default: unicorn]")
@click.option("--port", metavar="PORT", help="The serial port of a board that runs this project.")
@click.option("--max-cycles", type=click.IntRange(0), help="Exit 1 if a window takes more CPU cycles.")
@click.option("--max-ram", type=click.IntRange(0), help="Exit 1 above this many bytes, with the stack.")
@click.option("--max-flash", type=click.IntRange(0), help="Exit 1 above this many bytes.")
@stream_options.stream
@options.run
@options.as_json
def command(project: Path, folder: Path, as_json: bool, **rest: Any) -> None:
    """Build a project or a library, run it, and compare every output, state and position with the integer reference.

    A recording goes to the firmware as a raw stream, and must give the rows of `eetdeploy track`.

    \b
    Example: eetdeploy verify fw
    Example: eetdeploy verify Lib/left --data eye.aedat4 --max-cycles 800000
    Example: eetdeploy verify fw --port /dev/ttyACM0
    """
    opened = Project.open(project)
    limits = {name: limit for name in GATES if (limit := rest.pop(name)) is not None}
    for name in limits:
        if opened.board is None or (name == "max_cycles" and rest["emulator"] == "qemu"):
            raise InputError(f"--{name.replace('_', '-')} cannot be checked on ONNX or QEMU; leave it out")
    stream = stream_options.take(StreamOptions, rest)
    verdict = verify(opened, Run.open(folder), stream, **rest)
    for name, limit in limits.items():
        if (found := getattr(verdict, GATES[name])) is not None and found > limit:
            verdict.problems.append(f"{GATES[name]} is {found:,}, above --{name.replace('_', '-')} {limit:,}")
    show(asdict(verdict), as_json, _profile(verdict), _summary(verdict))
    if verdict.problems:
        raise CheckFailed("; ".join(verdict.problems))


def _profile(verdict: Verdict) -> str:
    columns = [key for key in ("instructions", "cycles", "accelerator_cycles") if any(s[key] for s in verdict.profile)]
    rows = [[stage["name"], stage["kernel"], *(stage[key] or None for key in columns)] for stage in verdict.profile]
    return table(["slowest window", "kernel", *(key.replace("_", " ") for key in columns)], rows) if rows else ""


def _summary(verdict: Verdict) -> str:
    lines: dict[str, Any] = {
        "Ran on": PLACES.get(verdict.ran_on, verdict.ran_on),
        "Windows": verdict.windows,
        "Held": verdict.windows - verdict.inferences or None,
        "Mismatches": verdict.mismatches,
    }
    if verdict.instructions_max:
        lines["Instructions"] = f"{verdict.instructions_max:,} at most, {verdict.instructions_mean:,.0f} on average"
    lines |= {"CPU cycles, at most": verdict.cycles_max, "Accelerator cycles": verdict.accelerator_cycles}
    if verdict.time_ms_max and verdict.clock_hz:
        setting = f"{verdict.clock_hz / 1e6:g} MHz, caches {'on' if verdict.caches_on else 'off'}"
        lines["Events to position"] = f"{verdict.time_ms_max:.2f} ms at most ({setting})"
    lines["Flash"] = verdict.flash_bytes and f"{verdict.flash_bytes:,} bytes"
    lines["RAM"] = verdict.ram_bytes and f"{verdict.ram_bytes:,} bytes, of which {verdict.stack_bytes:,} stack"
    if qdq := verdict.qdq:
        moved = "" if qdq["mean_px"] is None else f"; positions by {qdq['mean_px']:.3f} px, at most {qdq['max_px']:.3f}"
        lines["QDQ form"] = f"{qdq['outputs_differing']:.1%} of outputs differ{moved}"
    return facts(lines)
