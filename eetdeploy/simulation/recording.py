"""A restless eye that blinks, as labelled windows of events."""

from collections.abc import Iterator

import numpy as np

from eetdeploy.events.windows import PAPER_RULE, Windows
from eetdeploy.simulation.eye import MARGIN, SENSOR, Eye

WINDOW_US = 5000
GAZE_RANGE = np.array([60.0, 28.0])
# Windows that a lid takes to close and to open again. It never rests, so a blink is as loud as an open eye.
CLOSING, OPENING = (4, 9), (8, 17)
MEAN_BLINK = (sum(CLOSING) + sum(OPENING) - 2) / 2
DEFAULT_USERS, DEFAULT_WINDOWS, DEFAULT_BLINKS = 12, 300, 0.1


def simulate_users(
    users: int = DEFAULT_USERS, windows: int = DEFAULT_WINDOWS, seed: int = 0, blinks: float = DEFAULT_BLINKS
) -> Iterator[Windows]:
    """One recording each of the users sim1, sim2 and so on. About `blinks` of the time is spent blinking."""
    for number in range(1, users + 1):
        yield _record(f"sim{number}", windows, blinks, np.random.default_rng([seed, number]))


def _record(user: str, count: int, blinks: float, rng: np.random.Generator) -> Windows:
    eye = Eye.random(rng)
    gazes, closures = _gaze_path(count + 1, rng), _lid_path(count + 1, blinks, rng)
    noise = rng.uniform(20, 150)
    parts, before = [], eye.render(gazes[0], closures[0])
    for gaze, closure in zip(gazes[1:], closures[1:], strict=True):
        after = eye.render(gaze, closure)
        parts.append(_fire(after - before, eye, noise, rng))
        before = after
    sizes = [len(part[0]) for part in parts]
    x, y, p, t = (np.concatenate(column) for column in zip(*parts, strict=True))
    t_start = np.arange(count, dtype=np.int64) * WINDOW_US
    midway = (gazes[1:] + gazes[:-1]) / 2
    visible = np.array(
        [eye.shows_pupil(*pose) for pose in zip(midway, (closures[1:] + closures[:-1]) / 2, strict=True)]
    )
    return Windows(
        user=user,
        sensor=SENSOR,
        roi=eye.roi,
        x=x,
        y=y,
        p=p,
        t=t + np.repeat(t_start, sizes),
        offsets=np.concatenate([[0], np.cumsum(sizes)]),
        t_start=t_start,
        t_end=t_start + WINDOW_US,
        center=np.where(visible[:, None], midway + eye.middle, np.nan).astype(np.float32),
        visible=visible.astype(np.uint8),
        rule=PAPER_RULE,
    )


def _gaze_path(count: int, rng: np.random.Generator) -> np.ndarray:
    """Straight sweeps from one random place to the next, at 1 to 4 pixels a window."""
    path = [rng.uniform(-1, 1, 2) * GAZE_RANGE]
    while len(path) < count:
        goal = rng.uniform(-1, 1, 2) * GAZE_RANGE
        steps = int(np.linalg.norm(goal - path[-1]) / rng.uniform(1, 4))
        path.extend(np.linspace(path[-1], goal, steps + 1)[1:])
    return np.array(path[:count])


def _lid_path(count: int, blinks: float, rng: np.random.Generator) -> np.ndarray:
    path: list[float] = []
    while blinks and len(path) < count:
        open_for = MEAN_BLINK * (1 - blinks) / blinks * (rng.uniform(0.5, 1.5) if path else rng.uniform(0, 0.5))
        path += [0.0] * min(1 + int(open_for), count)
        path += np.linspace(0, 1, rng.integers(*CLOSING) + 1)[1:].tolist()
        path += np.linspace(1, 0, rng.integers(*OPENING) + 1)[1:].tolist()
    return np.array(path[:count]) if blinks else np.zeros(count)


def _fire(change: np.ndarray, eye: Eye, noise: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """One window's x, y, polarity and time: an event per threshold crossed, and background noise."""
    # Each pixel starts at a random distance from its next threshold. Some crossings are lost in its dead time.
    crossings = np.abs(change) * (0.6 / eye.threshold) + rng.random(change.shape, np.float32)
    fired = np.flatnonzero(crossings >= 1)
    fired = np.repeat(fired, np.minimum(crossings.flat[fired], 3).astype(np.intp))
    rows, columns = np.divmod(fired, change.shape[1])
    strays = rng.poisson(noise)
    x = np.concatenate([columns + eye.roi.x - MARGIN, rng.integers(SENSOR[0], size=strays)])
    y = np.concatenate([rows + eye.roi.y - MARGIN, rng.integers(SENSOR[1], size=strays)])
    p = np.concatenate([change.flat[fired] > 0, rng.integers(2, size=strays)])
    order = rng.permutation(len(x))
    t = np.sort(rng.integers(WINDOW_US, size=len(x)))
    return x[order].astype(np.uint16), y[order].astype(np.uint16), p[order].astype(np.uint8), t
