"""Follows the pupil through a recording, as a live camera's events would be fed.

python examples/stream.py eye.aedat4
"""

import sys

import eetdeploy

recording = eetdeploy.Recording(sys.argv[1])
# With a live camera, find these once from a short recording of the wearer.
setup = eetdeploy.find_setup(recording)
tracker = eetdeploy.Tracker(eetdeploy.load_model("eetnet-nano"), setup.roi, setup.hot_pixels)


def show(track: eetdeploy.Track) -> None:
    for time, (x, y), status in zip(track.t_us, track.positions, track.status, strict=True):
        print(f"{time} us  x {x:6.2f}  y {y:6.2f}  {status}")


for events in recording.batches():
    show(tracker.feed(events.t, events.x, events.y, events.p))
show(tracker.finish())
