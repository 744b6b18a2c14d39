"""The streaming tracker."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from eetdeploy.errors import InputError
from eetdeploy.events.cutting import Cut, Cutter, Pixel
from eetdeploy.events.roi import Roi
from eetdeploy.events.stream import Events
from eetdeploy.events.windows import NO_RULE, PAPER_RULE, WindowRule
from eetdeploy.scoring.metrics import Estimator
from eetdeploy.tracking.track import HELD, Track


def rule_of(model: Estimator) -> WindowRule:
    """How the model's training windows were cut, or else the paper's rule."""
    return PAPER_RULE if model.rule == NO_RULE else model.rule


class Follower:
    """Turns consecutive windows into rows, and remembers the last position for those that are held.

    A held window is no step for a model with a state.
    """

    def __init__(self, model: Estimator) -> None:
        model.tracker_parts()
        self._model, self.state = model, model.new_state()
        self._last = np.array([np.nan, np.nan, 0])  # x, y and confidence

    def __call__(self, cut: Cut) -> Track:
        windows, busy = cut.windows, np.flatnonzero(cut.enough)
        estimates = self._model.estimate(windows if cut.enough.all() else windows.select(busy), self.state)
        # Row 0 is the position from before this cut.
        fresh = np.vstack([self._last, np.column_stack([estimates.positions, estimates.confidence])[estimates.visible]])
        rows = fresh[np.searchsorted(busy[estimates.visible], np.arange(len(windows)), side="right")]
        self._last = fresh[-1]
        found = Track.of(windows, estimates)
        status = np.full(len(windows), HELD, found.status.dtype)
        rows[busy], status[busy] = np.column_stack([found.positions, found.confidence]), found.status
        return Track(windows.t_end, rows[:, :2], status, rows[:, 2].astype(np.int64))


class Tracker:
    """Feed it events in batches of any size, and get the rows that `eetdeploy track` writes.

    `hot_pixels` are up to 64 pairs of x and y. Without a `rule`, the model's own applies.
    """

    def __init__(
        self, model: Estimator, roi: Roi, hot_pixels: Sequence[Pixel] = (), rule: WindowRule | None = None
    ) -> None:
        self._model = model
        self._cutter, self._follow = Cutter(rule or rule_of(model), roi, hot_pixels), Follower(model)

    def feed(self, t_us: ArrayLike, x: ArrayLike, y: ArrayLike, polarity: ArrayLike) -> Track:
        """The rows of the windows that these events complete. A polarity above 0 is ON."""
        t, column, row, sign = arrays = [np.atleast_1d(values) for values in (t_us, x, y, polarity)]
        if t.ndim > 1 or any(array.shape != t.shape for array in arrays):
            raise InputError(f"t_us, x, y and polarity need one length, not the shapes {[a.shape for a in arrays]}")
        if any(array.dtype.kind == "f" and (array % 1 != 0).any() for array in (t, column, row)):
            raise InputError("t_us, x and y must be whole numbers: microseconds and pixels")
        # Copies, since a camera's driver reuses its buffers.
        events = Events(t.astype(np.int64), column.astype(np.int64), row.astype(np.int64), (sign > 0).view(np.uint8))
        return self._rows(self._cutter.feed(events))

    def finish(self) -> Track:
        """The row of the window that is still open. The tracker is then as new."""
        rows = self._rows(self._cutter.finish())
        self._follow = Follower(self._model)
        return rows

    def reset(self) -> None:
        """Make the model forget what it has seen. The open window and the held position stay."""
        self._follow.state[:] = 0

    def _rows(self, cuts: Iterable[Cut]) -> Track:
        return Track.join([self._follow(cut) for cut in cuts])
