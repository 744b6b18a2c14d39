"""Time and peak memory of `prepare` and `track` on 20 M and 200 M events. Needs 3 GB of temporary space.

python benchmarks/long_recordings.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from eetdeploy.simulation.recording import simulate_users


def write_dat(path: Path, count: int) -> None:
    """Five seconds of the simulated eye, again and again."""
    eye = next(simulate_users(1, 1000))
    assert eye.t is not None
    words = eye.p.astype(np.uint32) << 28 | eye.y.astype(np.uint32) << 14 | eye.x
    with path.open("wb") as file:
        file.write(b"% Data file containing CD events.\n% Version 2\n% Width 346\n% Height 260\n\x0c\x08")
        for repeat, start in enumerate(range(0, count, len(words))):
            np.column_stack([eye.t + 5_000_000 * repeat, words])[: count - start].astype("<u4").tofile(file)


def measure(folder: Path, *arguments: str) -> tuple[float, float]:
    """Processor seconds, and the peak of resident memory in MB."""
    process = subprocess.Popen(
        [sys.executable, "-m", "eetdeploy", *arguments, "--overwrite"], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"eetdeploy {arguments[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (20_000_000, 200_000_000):
            write_dat(folder / "eye.dat", count)
            for command in (
                ["prepare", "--user", "a", "--out", "."],
                ["track", "--model", "eetnet-nano", "--out", "eye.csv"],
            ):
                seconds, megabytes = measure(folder, command[0], "eye.dat", *command[1:])
                print(f"{command[0]:8} {count // 10**6:4} M events {seconds:7.1f} s {megabytes:5.0f} MB")
