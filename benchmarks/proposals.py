"""How good and how fast `annotate` is, on copies of labelled window files from which the labels are removed.

python benchmarks/proposals.py eye_windows/user05.h5 eye_windows/user15.h5
"""

import contextlib
import io
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from eetdeploy.cli import main
from eetdeploy.events.window_file import read_windows, write_windows
from eetdeploy.events.windows import Windows

RIGHT_PX = 5


def annotated(truth: Windows, options: list[str]) -> tuple[Windows, float]:
    """Also the CPU seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        bare, out = Path(folder, "bare.h5"), Path(folder, "out.h5")
        write_windows(bare, replace(truth, center=None, visible=None))
        start = time.process_time()
        if main(["annotate", str(bare), "--out", str(out), *options]):
            sys.exit(1)
        seconds = time.process_time() - start
        return read_windows(out), seconds


def figures(recordings: list[Windows], options: list[str]) -> dict[str, str]:
    results, seconds = zip(*(annotated(truth, options) for truth in recordings), strict=True)
    pairs = list(zip(recordings, results, strict=True))
    distances = [np.hypot(*(result.center - truth.center)[truth.labelled].T) for truth, result in pairs]
    quality = np.concatenate([result.quality[truth.labelled] for truth, result in pairs])
    wrong = ~(np.concatenate(distances) <= RIGHT_PX)
    caught = wrong[np.argsort(quality, kind="stable")[: len(quality) // 5]].sum()
    return {
        f"**Within {RIGHT_PX} px**": f"{1 - wrong.mean():.1%} of {len(wrong):,}",
        **{
            f"User {truth.user}": f"{np.mean(each <= RIGHT_PX):.1%}"
            for truth, each in zip(recordings, distances, strict=True)
        },
        "Median distance, px": f"{np.nanmedian(np.concatenate(distances)):.2f}",
        "Wrong ones in the worst fifth by quality": f"{caught} of {wrong.sum()}",
        "Windows a CPU second": f"{sum(map(len, results)) / sum(seconds):.0f}",
    }


if __name__ == "__main__":
    recordings = [read_windows(path) for path in sys.argv[1:]] or sys.exit(__doc__)
    plain, seeded = figures(recordings, []), figures(recordings, ["--model", "eetnet-nano"])
    rows = [(name, plain[name], seeded[name]) for name in plain]
    print(tabulate(rows, ["", "No model", "`--model eetnet-nano`"], "github", disable_numparse=True))
