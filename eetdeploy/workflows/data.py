"""Finds the windows that a command works on."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from eetdeploy.events.splits import of_users
from eetdeploy.events.window_file import find_window_files, read_windows
from eetdeploy.events.windows import Windows
from eetdeploy.simulation.recording import simulate_users
from eetdeploy.workflows.run import Run

log = logging.getLogger(__name__)

# Training on the simulated eye uses seed 0.
UNSEEN_SEED = 1


def load_recordings(sources: Sequence[Path | str]) -> list[Windows]:
    """The window files in `sources`, or the simulated eye if there are none."""
    if not sources:
        log.info("No --data given: using the simulated eye")
        return list(simulate_users())
    return [read_windows(path) for path in find_window_files(sources)]


def held_out(run: Run, sources: Sequence[Path], users: Sequence[str] | None = None) -> list[Windows]:
    """What to score or verify on: the given data, or else the run's test users, or else simulated windows."""
    if sources:
        recordings = load_recordings(sources)
    elif run.settings:
        recordings, split = load_recordings(run.settings.data), run.settings.split
        if not users:
            users = split.test or split.val
            log.info(f"Using the run's {'test' if split.test else 'validation'} users: {', '.join(users)}")
    else:
        log.info("No --data given and no run: using simulated windows")
        recordings = list(simulate_users(users=2, windows=100, seed=UNSEEN_SEED))
    return of_users(recordings, users) if users else recordings


def fingerprint(windows: Windows) -> str:
    """Identifies a recording by its content."""
    checksum = zlib.crc32(repr((windows.user, astuple(windows.roi))).encode())
    for array in (windows.x, windows.y, windows.p, windows.offsets, windows.center, windows.visible):
        checksum = zlib.crc32(b"" if array is None else array.tobytes(), checksum)
    return f"{checksum:08x}"


def joint_fingerprint(recordings: Sequence[Windows]) -> str:
    return f"{zlib.crc32(''.join(sorted(map(fingerprint, recordings))).encode()):08x}"
