"""From 20 M events in memory to frames of 5 ms, beside tonic's ToFrame. Needs `pip install tonic`.

python benchmarks/framing.py
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
from tonic.transforms import ToFrame

from eetdeploy.events.cutting import Cutter
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.roi import Roi
from eetdeploy.events.stream import Events
from eetdeploy.events.windows import WindowRule

COUNT, WINDOW_US, BATCH = 20_000_000, 5000, 1 << 17


def moving_ring(width: int, height: int) -> Events:
    """One event a microsecond: 70% on a ring that moves, and 30% noise."""
    rng, t = np.random.default_rng(0), np.arange(COUNT)
    angle, noise = rng.uniform(0, 2 * np.pi, COUNT), rng.random(COUNT) < 0.3
    x = np.where(noise, rng.integers(width, size=COUNT), width / 2 + 40 * np.sin(t / 3e5) + 20 * np.cos(angle))
    y = np.where(noise, rng.integers(height, size=COUNT), height / 2 + 15 * np.cos(t / 2e5) + 20 * np.sin(angle))
    return Events(t, x.astype(np.uint16), y.astype(np.uint16), rng.integers(2, size=COUNT, dtype=np.uint8))


def our_frames(events: Events, width: int, height: int) -> Iterator[np.ndarray]:
    """As `track` does it: batches are cut into windows, and frames are made a few at a time. Whole windows only."""
    recipe, cutter = (
        FrameRecipe(width, height, "polarity", gain=1),
        Cutter(WindowRule(WINDOW_US), Roi(0, 0, width, height)),
    )
    for start in range(0, len(events), BATCH):
        for cut in cutter.feed(events[start : start + BATCH]):
            yield from recipe.batches(cut.windows, 16)


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def compare(width: int, height: int) -> None:
    events = moving_ring(width, height)
    records = np.zeros(COUNT, [("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "?")])
    for name in "txyp":
        records[name] = getattr(events, name)
    theirs = ToFrame(sensor_size=(width, height, 2), time_window=WINDOW_US)
    if not np.array_equal(np.concatenate(list(our_frames(events, width, height))), theirs(records)):
        raise SystemExit(f"{width}x{height}: the frames differ")
    ours, tonic = (
        best_time(lambda: sum(map(len, our_frames(events, width, height)))),
        best_time(lambda: theirs(records)),
    )
    rates = f"eetdeploy {COUNT / ours / 1e6:.0f} M events/s, tonic {COUNT / tonic / 1e6:.1f}"
    print(f"{width}x{height}: equal frames; {rates}; {tonic / ours:.1f} times as fast")


if __name__ == "__main__":
    compare(346, 260)
    compare(157, 90)
