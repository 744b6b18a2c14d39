"""Feeds a raw stream to firmware in uneven batches, and compares its rows with those of `track`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from eetdeploy.devices.comparison import Case, Comparison, Outcome, row_difference
from eetdeploy.devices.device import Cost
from eetdeploy.devices.protocol import MAX_ITEMS, Link, Row
from eetdeploy.errors import CheckFailed
from eetdeploy.events.cutting import Pixel
from eetdeploy.events.roi import Roi
from eetdeploy.events.stream import Events
from eetdeploy.events.windows import WindowRule
from eetdeploy.hardware.project import Project

# The firmware's clock has 32 bits, and tells forwards from backwards only for steps well below half of that.
LONGEST_STEP = 1 << 30
OFF_THE_SENSOR = 0xFFFF


@dataclass(frozen=True, eq=False)
class Stream:
    """`rows` are what the events must give, each with its window unless it is held. Only `limit` are compared."""

    label: str
    roi: Roi
    rule: WindowRule
    hot_pixels: Sequence[Pixel]
    events: Iterable[Events]
    rows: Iterable[tuple[Row, Case | None]]
    limit: int | None = None

    @property
    def cases(self) -> Iterator[Case]:
        return (case for _, case in islice(self.rows, self.limit) if case)


def compare_stream(link: Link, project: Project, stream: Stream) -> Iterator[Outcome]:
    link.begin(stream.roi, stream.rule, stream.hot_pixels)
    state, pairs = project.model.new_state(), zip_longest(_rows_of(link, stream.events), stream.rows)
    for number, (answer, expected) in enumerate(islice(pairs, stream.limit)):
        label = f"row {number} of {stream.label}"
        if answer is None or expected is None:
            raise CheckFailed(f"{label} comes only from {'the firmware' if answer else 'track'}")
        (found, cost, intake), (wanted, case) = answer, expected
        problem = row_difference("the row", found, wanted)
        if case is None:
            yield Outcome(label, cost, intake, problem)
            continue
        comparison = Comparison(link, project, case, state)
        yield Outcome(label, cost, intake, comparison.check_step() or problem, comparison)
        state = comparison.state_after


def _rows_of(link: Link, events: Iterable[Events]) -> Iterator[tuple[Row, Cost, Cost]]:
    """Each row, all the work since the one before, and the part of that before the row was asked for."""
    start = link.spent
    for must_give_a_row in _feed(link, events):
        asked = link.spent
        while row := link.poll():
            yield row, link.spent - start, asked - start
            start = asked = link.spent
            must_give_a_row = False
        if must_give_a_row:
            raise CheckFailed("the firmware takes no more events, and gives no result")


def _feed(link: Link, events: Iterable[Events]) -> Iterator[bool]:
    """Pauses whenever a window has ended, and says whether the firmware has stopped taking events."""
    for batch in _uneven(within_reach(events)):
        while len(batch):
            taken, waiting = link.feed(batch)
            batch = batch[taken:]
            if waiting or len(batch):
                yield bool(len(batch))
    link.finish()
    yield False


def _uneven(parts: Iterable[Events]) -> Iterator[Events]:
    """Half of the batches are full, so that a long recording does not take too long."""
    rng = np.random.default_rng(0)
    for events in parts:
        start = 0
        while start < len(events):
            size = min(int(rng.integers(1, 2 * MAX_ITEMS)), MAX_ITEMS)
            yield events[start : start + size]
            start += size


def within_reach(parts: Iterable[Events]) -> Iterator[Events]:
    """An equal stream without long steps in time: an event off the sensor moves the clock as `eet_advance` does."""
    now = None
    for events in filter(len, parts):
        clock = np.maximum.accumulate(np.concatenate([events.t[:1] if now is None else [now], events.t]))
        events, now = Events(np.maximum(events.t, clock[1:] - LONGEST_STEP), events.x, events.y, events.p), clock[-1]
        start = 0
        for late in np.flatnonzero(np.diff(clock) > LONGEST_STEP).tolist():
            ticks = np.arange(clock[late] + LONGEST_STEP, clock[late + 1], LONGEST_STEP)
            yield events[start:late]
            yield Events(ticks, np.full_like(ticks, OFF_THE_SENSOR), np.zeros_like(ticks), np.zeros_like(ticks))
            start = late
        yield events[start:]
