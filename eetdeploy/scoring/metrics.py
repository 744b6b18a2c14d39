"""The EETnet paper's metrics, in sensor pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.windows import WindowRule, Windows
from eetdeploy.graph.heads import Estimates, Head
from eetdeploy.scoring.movements import MOVEMENTS, movements

Size = tuple[int, int]


class Estimator(Protocol):
    """An integer model or a network in training."""

    @property
    def rule(self) -> WindowRule: ...

    @property
    def whole_sensor(self) -> bool: ...

    def tracker_parts(self) -> tuple[FrameRecipe, Head]: ...

    def new_state(self) -> np.ndarray: ...

    def estimate(self, windows: Windows, state: np.ndarray | None = None) -> Estimates: ...


@dataclass(frozen=True)
class Metrics:
    """Distances cover the labelled windows that got an estimate. In p5, p10 and p15 a missing one is a miss."""

    windows: int
    coverage: float
    mean_px: float | None
    median_px: float | None
    p95_px: float | None
    mae_px: float | None
    mean_deg: float | None
    p5: float
    p10: float
    p15: float
    block_px: float | None
    hidden_windows: int
    hidden_recall: float | None
    by_movement: dict[str, dict[str, Any]]  # for sequences: `windows` with an estimate, and their `mean_px`


def score(
    estimator: Estimator, recordings: Sequence[Windows], deg_per_px: float | None = None, resolution: Size | None = None
) -> Metrics:
    """With a `resolution`, distances are pixels of a sensor of that size."""
    estimates = [estimator.estimate(windows) for windows in recordings]
    return summarize(recordings, estimates, estimator.tracker_parts()[1], deg_per_px, resolution)


def errors(windows: Windows, estimates: Estimates) -> np.ndarray:
    """Estimate minus label, [N, 2]. NaN where either is missing."""
    labels = np.nan if windows.center is None else windows.center
    return np.where(windows.labelled[:, None], estimates.positions - labels, np.nan)


def summarize(
    recordings: Sequence[Windows],
    estimates: Sequence[Estimates],
    head: Head,
    deg_per_px: float | None = None,
    resolution: Size | None = None,
) -> Metrics:
    pairs = list(zip(recordings, estimates, strict=True))
    labelled = sum(int(windows.labelled.sum()) for windows in recordings)
    if not labelled:
        raise InputError("there is no labelled window to score; give --data or --users with pupil centres")
    offsets = np.concatenate([errors(*pair) * _scale(pair[0], resolution) for pair in pairs])
    found = ~np.isnan(offsets[:, 0])
    distances = np.hypot(*offsets[found].T)
    blocks = [_block_distances(*pair, head, resolution) for pair in pairs if head.kind == "grid"]
    said_hidden = np.concatenate([~found.visible[windows.hidden] for windows, found in pairs])
    return Metrics(
        windows=labelled,
        coverage=len(distances) / labelled,
        mean_px=_mean(distances),
        median_px=float(np.median(distances)) if len(distances) else None,
        p95_px=float(np.percentile(distances, 95)) if len(distances) else None,
        mae_px=_mean(np.abs(offsets[found])),
        mean_deg=None if deg_per_px is None else _mean(distances * deg_per_px),
        p5=float((distances < 5).sum() / labelled),
        p10=float((distances < 10).sum() / labelled),
        p15=float((distances < 15).sum() / labelled),
        block_px=_mean(np.concatenate(blocks)[found]) if blocks else None,
        hidden_windows=len(said_hidden),
        hidden_recall=_mean(said_hidden),
        by_movement=_by_movement(pairs, resolution),
    )


def _scale(windows: Windows, resolution: Size | None) -> np.ndarray:
    return np.divide(resolution or windows.sensor, windows.sensor)


def _by_movement(pairs: list[tuple[Windows, Estimates]], resolution: Size | None) -> dict[str, dict[str, Any]]:
    """A blink has an error only where the label still says where the pupil is."""
    distances: dict[str, list[np.ndarray]] = {name: [] for name in MOVEMENTS}
    for windows, estimates in pairs:
        if windows.center is not None and windows.t_end is not None:
            found = np.hypot(*((estimates.positions - windows.center) * _scale(windows, resolution)).T)
            for name, during in movements(windows).items():
                distances[name].append(found[during & ~np.isnan(found)])
    joined = {name: np.concatenate(parts) for name, parts in distances.items() if parts}
    return {name: {"windows": len(values), "mean_px": _mean(values)} for name, values in joined.items()}


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None


def _block_distances(windows: Windows, estimates: Estimates, head: Head, resolution: Size | None) -> np.ndarray:
    """From the centre of the estimate's grid cell to the centre of the label's, in pixels."""
    sides = np.array([head.columns, head.rows])
    labels = estimates.positions - errors(windows, estimates)
    cells = [np.clip(np.floor(windows.roi.fraction(p) * sides), 0, sides - 1) for p in (estimates.positions, labels)]
    return np.hypot(*((cells[0] - cells[1]) * windows.roi.size / sides * _scale(windows, resolution)).T)
