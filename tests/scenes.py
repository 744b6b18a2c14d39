"""Drawn pupils and lids, whose right answers are known."""

import numpy as np

from eetdeploy.events.roi import Roi
from eetdeploy.events.windows import PAPER_RULE, Windows

ROI, PUPIL = Roi(100, 80, 157, 90), (170, 125)


def pupil(centre, radius=18, flatness=1, tilt=0, heading=0, events=400):
    """OFF events ahead and ON events behind, and none where the edge slides along itself."""

    def draw(rng):
        p = rng.integers(2, size=events)
        angle = heading - tilt + np.pi * p + np.arcsin(rng.uniform(-1, 1, events))
        outline = radius * (np.cos(angle) + 1j * flatness * np.sin(angle)) * np.exp(1j * tilt)
        x, y = rng.normal([centre[0] + outline.real, centre[1] + outline.imag], 0.6)
        return x, y, p

    return draw


def lid(row):
    def draw(rng):
        x, p = rng.uniform(100, 257, 2500), rng.integers(2, size=2500)
        return x, rng.normal(row + (x - 178) ** 2 / 400 - 10 * p, 4), p

    return draw


def noise(events):
    return lambda rng: (rng.uniform(0, 345, events), rng.uniform(0, 259, events), rng.integers(2, size=events))


def scene(*frames, in_time=False, user="ada"):
    """A window per frame, which is a list of things to draw."""
    rng = np.random.default_rng(0)
    parts = [np.hstack([np.array(draw(rng)) for draw in frame]) for frame in frames]
    x, y, p = np.hstack(parts).round().astype(np.uint16)
    sizes, starts = [part.shape[1] for part in parts], 5000 * np.arange(len(frames))
    times = {"t": np.repeat(starts, sizes), "t_start": starts, "t_end": starts + 5000, "rule": PAPER_RULE}
    offsets = np.cumsum([0, *sizes])
    return Windows(user, (346, 260), ROI, x, y, p.astype(np.uint8), offsets, **(times if in_time else {}))


def sweep(count=30, **fields):
    """A pupil that moves a pixel to the right in each window, through more and more noise; and its centres."""
    centres = np.array([(150.0 + step, 125) for step in range(count)])
    frames = ([pupil(centre, events=250), noise(100 + 80 * (7 * step % count))] for step, centre in enumerate(centres))
    return scene(*frames, in_time=True, **fields), centres
