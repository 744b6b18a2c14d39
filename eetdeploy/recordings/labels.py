"""Pupil centres at points in time, and how they find their windows."""

from dataclasses import dataclass, field

import numpy as np

from eetdeploy.events.windows import Windows

# A label further than this from a window says little about it: a saccade moves the pupil by pixels in that time.
TOLERANCE_US = 5000


@dataclass(frozen=True, eq=False)
class Labels:
    """Sorted by time. `center` is NaN where the pupil is hidden."""

    t: np.ndarray
    center: np.ndarray
    visible: np.ndarray

    def __len__(self) -> int:
        return len(self.t)


@dataclass(eq=False)
class Join:
    """Gives each window the label nearest in time, and keeps count of those that find no partner.

    A time window stands for its middle. A counted window stands for its end, since it may begin with a long rest.
    """

    labels: Labels
    windows: int = 0
    matched_windows: int = 0
    used: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.used = np.zeros(len(self.labels), bool)

    def __call__(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """`center` and `visible`, as the window file holds them."""
        assert windows.t_end is not None
        half, t = (windows.rule.window_us or 0) // 2, self.labels.t
        instants = windows.t_end - half
        after = np.minimum(np.searchsorted(t, instants), len(t) - 1)
        before = np.maximum(after - 1, 0)
        nearest = np.where(np.abs(t[before] - instants) <= np.abs(t[after] - instants), before, after)
        matched = np.abs(t[nearest] - instants) <= max(half, TOLERANCE_US)
        self.used[nearest[matched]] = True
        self.windows += len(windows)
        self.matched_windows += int(matched.sum())
        center = np.where(matched[:, None], self.labels.center[nearest], np.nan).astype(np.float32)
        return center, (self.labels.visible[nearest] | ~matched).astype(np.uint8)

    @property
    def unmatched_windows(self) -> int:
        return self.windows - self.matched_windows

    @property
    def unmatched_labels(self) -> int:
        return int((~self.used).sum())
