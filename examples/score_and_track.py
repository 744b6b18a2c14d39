"""Scores a shipped model on a window file, and prints its first positions.

eetdeploy simulate --out windows
python examples/score_and_track.py windows/sim1.h5
"""

import sys

import eetdeploy

model = eetdeploy.load_model("eetnet-nano")
windows = eetdeploy.read_windows(sys.argv[1])

metrics = eetdeploy.score(model, [windows])
print(f"{metrics.mean_px:.2f} px on {metrics.coverage:.0%} of {metrics.windows} labelled windows")

estimates = model.estimate(windows)
for (x, y), confidence in zip(estimates.positions[:5], estimates.confidence[:5], strict=True):
    print(f"x {x:6.2f}  y {y:6.2f}  confidence {confidence}/255")
