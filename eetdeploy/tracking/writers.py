"""Track files. Each writer takes the rows a part at a time, and its files appear only once they are whole."""

import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.files import replacing
from eetdeploy.tracking.track import STATUSES, Track

Write = Callable[[Track], None]
SUBMISSION_SIZE = (80, 60)


def _cells(track: Track, missing: str) -> Iterator[tuple[Any, Any, Any, str, str]]:
    """Positions are exact: 1/256 pixel has eight decimals."""
    times = [missing] * len(track) if track.t_us is None else track.t_us.tolist()
    for time, (x, y), status, confidence in zip(
        times, track.positions.tolist(), track.status.tolist(), track.confidence.tolist(), strict=True
    ):
        yield time, missing if x != x else x, missing if y != y else y, status, f"{confidence / 255:.3f}"


@contextmanager
def _rows_to(path: Path | None, header: list[str]) -> Iterator[Any]:
    with ExitStack() as stack:
        stream = stack.enter_context(stack.enter_context(replacing(path)).open("w", newline="")) if path else sys.stdout
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        yield writer


@contextmanager
def csv_track(path: Path | None) -> Iterator[Write]:
    """To standard output if there is no path."""
    with _rows_to(path, ["t_us", "x", "y", "status", "confidence"]) as writer:
        yield lambda track: writer.writerows(_cells(track, ""))


def bids_paths(out: Path) -> tuple[Path, Path]:
    """The table and its sidecar. A name that is not yet a BIDS table's gets that ending."""
    stem = out.name.removesuffix(".gz").removesuffix(".tsv")
    if not out.name.endswith(".tsv.gz") and not stem.endswith("_physio"):
        stem += "_physio" if "_recording-" in stem else "_recording-eye1_physio"
    return out.with_name(f"{stem}.tsv.gz"), out.with_name(f"{stem}.json")


@contextmanager
def bids_track(out: Path, window_us: int, eye: str, description: str) -> Iterator[Write]:
    """BIDS samples at a fixed rate, so a window that is missing from a window file gets an empty row."""
    table, sidecar = bids_paths(out)
    due: int | None = None

    def write(track: Track) -> None:
        nonlocal due
        for time, x, y, status, confidence in _cells(track, "n/a"):
            due = time if due is None else due
            if time == "n/a" or time < due or (time - due) % window_us:
                raise InputError("--format bids needs windows at a fixed rate, and these are not; use --format csv")
            stream.writelines(f"{gap}\tn/a\tn/a\tn/a\tn/a\n" for gap in range(due, time, window_us))
            stream.write(f"{time}\t{x}\t{y}\t{STATUSES.index(status)}\t{confidence}\n")
            due = time + window_us

    with replacing(sidecar) as json_scratch, replacing(table) as scratch, scratch.open("wb") as file:
        with io.TextIOWrapper(gzip.GzipFile("", "wb", fileobj=file, mtime=0), newline="\n") as stream:
            yield write
        json_scratch.write_text(json.dumps(_sidecar(window_us, eye, description), indent=2) + "\n")


def _sidecar(window_us: int, eye: str, description: str) -> dict[str, Any]:
    return {
        "Columns": ["timestamp", "x_coordinate", "y_coordinate", "status", "confidence"],
        "SamplingFrequency": 1e6 / window_us,
        "StartTime": 0,
        "PhysioType": "eyetrack",
        "RecordedEye": eye,
        "SampleCoordinateSystem": "custom",
        "SampleCoordinateSystemDescription": "The pupil's centre on the camera's sensor, from its top left. Not gaze.",
        "EyeTrackingMethod": description,
        "timestamp": {"Description": "The end of the window, on the camera's clock", "Units": "us"},
        "x_coordinate": {"Description": "Column", "Units": "pixel"},
        "y_coordinate": {"Description": "Row", "Units": "pixel"},
        "status": {"Description": "Where the position comes from", "Levels": dict(enumerate(STATUSES))},
        "confidence": {"Description": "The model's confidence, from 0 to 1"},
    }


class Submission:
    """The 3ET+ challenge's file: a position in 80 x 60 for each label's time, with no gaps, numbered through."""

    def __init__(self, writer: Any, period_us: int) -> None:
        self._writer, self._period_us, self._row_id = writer, period_us, 0

    @contextmanager
    def recording(self, sensor: tuple[int, int], start_at: np.ndarray, start_us: int, rows: int) -> Iterator[Write]:
        """Row k is the last position known when the 10 ms from k periods after `start_us` have passed."""
        due = start_us + 10_000 + self._period_us * np.arange(rows)
        positions = np.tile(start_at, (rows, 1)).astype(float)
        done, last = 0, start_at

        def write(track: Track) -> None:
            nonlocal done, last
            if track.t_us is None:
                raise InputError("--format 3et needs windows with times, and these have none; use --format csv")
            known = ~np.isnan(track.positions[:, 0])
            history = np.vstack([last, track.positions[known]])
            stop = int(np.searchsorted(due, track.t_us[-1])) if len(track) else done
            positions[done:stop] = history[np.searchsorted(track.t_us[known], due[done:stop], "right")]
            done, last = stop, history[-1]

        yield write
        positions[done:] = last
        scaled = np.clip(positions * SUBMISSION_SIZE / sensor, 0, SUBMISSION_SIZE)
        self._writer.writerows((row_id, f"{x:.4f}", f"{y:.4f}") for row_id, (x, y) in enumerate(scaled, self._row_id))
        self._row_id += rows


@contextmanager
def submission(path: Path | None, period_us: int) -> Iterator[Submission]:
    with _rows_to(path, ["row_id", "x", "y"]) as writer:
        yield Submission(writer, period_us)
