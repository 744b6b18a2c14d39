"""Draws a few windows with their labels and a model's estimates.

python examples/draw_estimates.py picture.png eye_windows/user05.h5 eye_windows/user15.h5
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import eetdeploy

PER_FILE = 2

model, recordings = eetdeploy.load_model("eetnet-nano"), [eetdeploy.read_windows(path) for path in sys.argv[2:]]
figure = Figure((2.6 * PER_FILE * len(recordings), 1.55), layout="constrained")
for axes, windows in zip(figure.subplots(1, PER_FILE * len(recordings)).reshape(-1, PER_FILE), recordings, strict=True):
    positions, roi = model.estimate(windows).positions, windows.roi
    for axis, index in zip(axes, len(windows) * np.arange(1, PER_FILE + 1) // (PER_FILE + 1), strict=True):
        x, y, p = windows.events(index)
        axis.scatter(x, y, 2.5, np.where(p, "#d6604d", "#2166ac"), marker="s", linewidths=0)
        axis.plot(*windows.center[index], "o", color="black", fillstyle="none", markersize=9)
        axis.plot(*positions[index], "+", color="#008837", markersize=14, markeredgewidth=2)
        axis.set(xlim=(roi.x, roi.x + roi.width), ylim=(roi.y + roi.height, roi.y), xticks=[], yticks=[], aspect=1)
figure.savefig(sys.argv[1], dpi=110)
