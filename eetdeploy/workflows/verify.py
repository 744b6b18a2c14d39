"""Verifies an export of any kind on the right windows or streams."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eetdeploy.devices.build import BuildFailed, require_compiler
from eetdeploy.devices.comparison import Case, noise_cases, window_cases
from eetdeploy.devices.protocol import HELD, Row
from eetdeploy.devices.stream import Stream
from eetdeploy.devices.verdict import Verdict
from eetdeploy.errors import InputError
from eetdeploy.events.window_file import is_window_file
from eetdeploy.events.windows import spread_sample
from eetdeploy.files import write_file
from eetdeploy.graph.model import Model
from eetdeploy.hardware.project import Project
from eetdeploy.targets.firmware import application_files, capacity
from eetdeploy.targets.prefix import with_prefix
from eetdeploy.tracking.track import STATUSES, Track
from eetdeploy.workflows.data import held_out
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.streams import StreamOptions
from eetdeploy.workflows.track import Tracking

log = logging.getLogger(__name__)

DEFAULT_WINDOWS, DEFAULT_TENSORS = 200, 4


def verify(
    project: Project,
    run: Run,
    options: StreamOptions,
    data: Sequence[Path] = (),
    users: Sequence[str] | None = None,
    limit: int | None = None,
    emulator: str | None = None,
    port: str | None = None,
) -> Verdict:
    _check_place(project, emulator, port)
    model, recordings = project.model, [path for path in data if path.is_file() and not is_window_file(path)]
    window_files = [path for path in data if path not in recordings]
    if not recordings:
        options.warn_if_given(data[0] if data else "the data")
    elif users and not window_files:
        raise InputError(f"--users chooses among window files, and {recordings[0]} is a recording; leave it out")
    cases = _cases(model, run, window_files, users, limit) if window_files or not data else ()
    streams = [stream_of(model, path, options, limit) for path in recordings]
    if project.board is None:
        from eetdeploy.devices.onnx_runtime import verify_onnx

        verdict = verify_onnx(project, chain(cases, *(stream.cases for stream in streams)))
    else:
        from eetdeploy.devices.verify import verify_firmware

        with runnable(project) as firmware:
            verdict = verify_firmware(firmware, chain(cases, streams), emulator or "unicorn", port)
    if not verdict.inferences and not verdict.problems:
        raise InputError(f"{data[0]} gives no window with enough events to verify on; see --roi, --min-events, --limit")
    return verdict


def _check_place(project: Project, emulator: str | None, port: str | None) -> None:
    if port and emulator:
        raise InputError("--port and --emulator name two places to run the firmware; leave one out")
    if project.board is None and (port or emulator):
        raise InputError(
            f"{project.folder} is an ONNX export, which runs in onnxruntime; leave out --port and --emulator"
        )
    if project.library and port:
        raise InputError(f"{project.folder} is a library, which answers on no port; export without --library for that")
    if project.board:
        require_compiler()


@contextmanager
def runnable(project: Project) -> Iterator[Project]:
    """A library gets the example application around it, in a folder that does not last."""
    if not (project.library and project.board):
        yield project
        return
    with tempfile.TemporaryDirectory() as scratch:
        application = with_prefix(application_files(project.board, capacity(project.board)), project.prefix)
        for name, content in application.items():
            write_file(Path(scratch, name), content)
        Path(scratch, "tracker").symlink_to(project.folder.resolve(), target_is_directory=True)
        try:
            yield replace(project, folder=Path(scratch))
        except BuildFailed as error:
            raise InputError(
                f"the library in {project.folder} does not build ({error.cause}); export again with --overwrite"
            ) from None


def _cases(
    model: Model, run: Run, data: Sequence[Path], users: Sequence[str] | None, limit: int | None
) -> Iterable[Case]:
    if not model.is_tracker and not data:
        return noise_cases(model, limit or DEFAULT_TENSORS)
    model.tracker_parts()
    recordings = held_out(run, data, users, model.whole_sensor)
    available = sum(map(len, recordings))
    if not available:
        raise InputError("there is no window to verify on; give --data a file that has some")
    count = min(limit or DEFAULT_WINDOWS, available)
    log.info(f"Checking {count:,} of {available:,} windows" + ("; --limit sets how many" if count < available else ""))
    if model.graph.states:
        shares = np.diff(np.cumsum([0, *map(len, recordings)]) * count // available)
        sample = [windows.select(np.arange(share)) for windows, share in zip(recordings, shares, strict=True)]
    else:
        sample = spread_sample(recordings, count)
    return tqdm(window_cases(model, sample), total=count, desc="verify", disable=None, leave=False)


def stream_of(model: Model, path: Path, options: StreamOptions, limit: int | None = None) -> Stream:
    """With the ROI, the hot pixels and the rule that `track` uses."""
    tracking = Tracking.open(model, path, options)
    assert tracking.setup is not None

    def rows() -> Iterator[tuple[Row, Case | None]]:
        starts = True
        for windows, track in tracking.parts():
            for index, row in enumerate(firmware_rows(track)):
                if row.status == HELD:
                    yield row, None
                else:
                    yield row, Case.of_window(model, f"a window of {path}", windows, index, starts)
                    starts = False

    events = options.open(path).batches()
    return Stream(str(path), tracking.roi, tracking.rule, tracking.setup.hot_pixels, events, rows(), limit)


def firmware_rows(track: Track) -> list[Row]:
    assert track.t_us is not None
    estimates, statuses = track.as_estimates(), [STATUSES.index(status) for status in track.status]
    columns = [track.t_us % 2**32, *estimates.fixed.T, statuses, estimates.visible, estimates.confidence]
    return [Row(*row) for row in np.column_stack(columns).astype(np.int64).tolist()]
