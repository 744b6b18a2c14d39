"""Verifies a project of any target on the right windows."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from eetdeploy.devices.build import require_compiler
from eetdeploy.devices.comparison import Case, noise_cases, window_cases
from eetdeploy.devices.verdict import Verdict
from eetdeploy.errors import InputError
from eetdeploy.events.windows import spread_sample
from eetdeploy.hardware.project import Project
from eetdeploy.workflows.data import held_out
from eetdeploy.workflows.run import Run

log = logging.getLogger(__name__)

DEFAULT_WINDOWS, DEFAULT_TENSORS = 200, 4


def verify(
    project: Project,
    run: Run,
    data: Sequence[Path] = (),
    users: Sequence[str] | None = None,
    limit: int | None = None,
    emulator: str | None = None,
    port: str | None = None,
) -> Verdict:
    if port and emulator:
        raise InputError("--port and --emulator name two places to run the firmware; leave one out")
    if project.board is None and (port or emulator):
        raise InputError(
            f"{project.folder} is an ONNX export, which runs in onnxruntime; leave out --port and --emulator"
        )
    if project.board:
        require_compiler()
    cases = _cases(project, run, data, users, limit)
    if project.board is None:
        from eetdeploy.devices.onnx_runtime import verify_onnx

        return verify_onnx(project, cases)
    from eetdeploy.devices.verify import verify_firmware

    return verify_firmware(project, cases, emulator or "unicorn", port)


def _cases(
    project: Project, run: Run, data: Sequence[Path], users: Sequence[str] | None, limit: int | None
) -> Iterable[Case]:
    if not project.model.is_tracker and not data:
        return noise_cases(project.model, limit or DEFAULT_TENSORS)
    project.model.tracker_parts()
    recordings = held_out(run, data, users)
    available = sum(map(len, recordings))
    if not available:
        raise InputError("there is no window to verify on; give --data a file that has some")
    count = min(limit or DEFAULT_WINDOWS, available)
    log.info(f"Checking {count:,} of {available:,} windows" + ("; --limit sets how many" if count < available else ""))
    cases = window_cases(project.model, spread_sample(recordings, count))
    return tqdm(cases, total=count, desc="verify", disable=None, leave=False)
