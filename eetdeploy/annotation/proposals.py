"""Proposes a pupil for every window of a recording."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from tqdm import tqdm

from eetdeploy.annotation.canvas import USUAL_DIAMETER, Canvas, View
from eetdeploy.annotation.search import SAME_PLACE, search
from eetdeploy.annotation.sequence import SURE, Timeline
from eetdeploy.events.roi import MAX_ROI_SIDE, Roi
from eetdeploy.events.windows import Windows
from eetdeploy.scoring.metrics import Estimator

# Below this, a fit is so seldom right that it would only mislead a training.
HOPELESS = 0.05
LIKELY = 0.5
# Doubtful, and the same for all, so that the windows of a blink are reviewed together.
BLINK_QUALITY = 0.25
Parts = Callable[[], Iterable[Windows]]


@dataclass(frozen=True, eq=False)
class Proposals:
    """Per window, in sensor pixels. `ellipse` is NaN where no pupil was found, and in a blink."""

    ellipse: np.ndarray
    quality: np.ndarray
    blink: np.ndarray

    @property
    def center(self) -> np.ndarray:
        return self.ellipse[:, :2]


def propose(parts: Parts, count: int, model: Estimator | None = None, pupil_px: float = USUAL_DIAMETER) -> Proposals:
    """`parts` gives the `count` windows a part at a time. It is called again if they form a sequence."""
    found = Proposals(np.full((count, 5), np.nan, np.float32), np.zeros(count, np.float32), np.zeros(count, bool))
    # The images are too small for threads to pay.
    cv2.setNumThreads(1)
    state, first = model.new_state() if model else None, 0
    seeded, events, starts, ends = np.zeros(count, bool), np.zeros(count, np.int64), [], []
    with tqdm(total=count, desc="proposals", unit=" windows", disable=None, leave=False) as bar:
        for windows in parts():
            view, span = View.of(windows.roi, pupil_px), slice(first, first + len(windows))
            seeds = _estimates(model, windows, state) if model else np.full((len(windows), 2), np.nan)
            seeded[span], events[span] = np.isfinite(seeds[:, 0]), windows.events_in_roi()
            for index, seed in enumerate(seeds):
                found.ellipse[first + index], found.quality[first + index] = _fit(windows, index, view, seed)
                bar.update()
            if windows.t_start is not None and windows.t_end is not None:
                starts.append(windows.t_start)
                ends.append(windows.t_end)
            first = span.stop
    timeline = Timeline.of(np.concatenate(starts), np.concatenate(ends)) if starts else None
    if timeline:
        tolerance = SAME_PLACE * pupil_px / USUAL_DIAMETER
        found.quality[timeline.jumps(found.center, found.quality >= SURE, tolerance)] *= LIKELY
        _ask_neighbours(found, timeline, parts, pupil_px)
        expected, _ = timeline.expected(found.center, found.quality >= SURE)
        seen = found.quality >= np.where(np.isfinite(expected[:, 0]), LIKELY, SURE)
        found.blink[:] = timeline.blinks(seen, events)
    found.ellipse[found.blink | ((found.quality < HOPELESS) & ~seeded)] = np.nan
    found.quality[found.blink] = BLINK_QUALITY
    return found


def _estimates(model: Estimator, windows: Windows, state: np.ndarray | None) -> np.ndarray:
    if model.whole_sensor and max(windows.sensor) <= MAX_ROI_SIDE:
        windows = replace(windows, roi=Roi(0, 0, *windows.sensor))
    return model.estimate(windows, state).positions


def _fit(windows: Windows, index: int, view: View, seed: np.ndarray) -> tuple[np.ndarray, float]:
    canvas = Canvas.of(view, *windows.events(index))
    result = search(canvas, view.to_canvas(seed) if np.isfinite(seed[0]) else None) if len(canvas.points) else None
    if result is None:
        return np.full(5, np.nan), 0
    ellipse, quality = result
    return np.array([*view.to_sensor(ellipse[:2]), *ellipse[2:4] * view.scale, ellipse[4]]), quality


def _ask_neighbours(found: Proposals, timeline: Timeline, parts: Parts, pupil_px: float) -> None:
    """Search again where the sure neighbours expect an unsure window's pupil."""
    expected, _ = timeline.expected(found.center, found.quality >= SURE)
    again, first = (found.quality < SURE) & np.isfinite(expected[:, 0]), 0
    with tqdm(total=int(again.sum()), desc="neighbours", unit=" windows", disable=None, leave=False) as bar:
        for windows in parts() if again.any() else ():
            view = View.of(windows.roi, pupil_px)
            for index in np.flatnonzero(again[first : first + len(windows)]).tolist():
                ellipse, quality = _fit(windows, index, view, expected[first + index])
                if quality > found.quality[first + index]:
                    found.ellipse[first + index], found.quality[first + index] = ellipse, quality
                bar.update()
            first += len(windows)
