"""An MP4 of the events, with the ROI and the estimate drawn on them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from eetdeploy.events.windows import Windows
from eetdeploy.files import replacing
from eetdeploy.tracking.track import FRESH, HELD, NOT_VISIBLE, Track

FRAME_US = 40_000
BACKGROUND, OFF, ON = (250, 250, 250), (33, 102, 172), (214, 96, 77)
STATUS_COLOURS = {FRESH: (0, 136, 55), HELD: (120, 120, 120), NOT_VISIBLE: (0, 0, 0)}


class _Film:
    """In real time, each frame shows 40 ms of events and the last row. Windows without times get a frame each."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._encoder: Any = None
        self._frame_end: int | None = None
        self._row: tuple[Windows, Track, int] | None = None

    def add(self, windows: Windows, track: Track) -> None:
        if self._encoder is None:
            self._begin(windows.sensor)
        for index in range(len(windows)):
            time = None if track.t_us is None else int(track.t_us[index])
            if time is None:
                self.show_frame()
            else:
                self._frame_end = time + FRAME_US - 1 if self._frame_end is None else self._frame_end
                while time > self._frame_end:
                    self.show_frame()
                    self._frame_end += FRAME_US
            x, y, p = windows.events(index)
            self._pixels[y, x] = p + 1
            self._row = windows, track, index

    def _begin(self, sensor: tuple[int, int]) -> None:
        from faery import mp4

        self._zoom = 2 if max(sensor) < 640 else 1
        # The codec needs even sides.
        self._pixels = np.zeros([side + side % 2 for side in sensor[::-1]], np.uint8)
        size = self._pixels.shape[1] * self._zoom, self._pixels.shape[0] * self._zoom
        self._encoder = self._stack.enter_context(
            mp4.Encoder(self._path, size, 1e6 / FRAME_US, 22, "veryfast", "none", "high")
        )

    def show_frame(self) -> None:
        if self._row is None:
            return
        (windows, track, index), zoom = self._row, self._zoom
        colours = np.array([BACKGROUND, OFF, ON], np.uint8)[self._pixels]
        image = Image.fromarray(colours.repeat(zoom, axis=0).repeat(zoom, axis=1))
        pen, roi, status = ImageDraw.Draw(image), windows.roi, str(track.status[index])
        pen.rectangle(
            [zoom * roi.x, zoom * roi.y, zoom * (roi.x + roi.width), zoom * (roi.y + roi.height)], outline="black"
        )
        pen.text((6, 4), status.replace("_", " "), STATUS_COLOURS[status], font_size=18)
        x, y = zoom * (track.positions[index] + 0.5)
        if np.isfinite(x):
            for reach_x, reach_y in ((12, 0), (0, 12)):
                pen.line([x - reach_x, y - reach_y, x + reach_x, y + reach_y], STATUS_COLOURS[status], 3)
        self._encoder.write(np.array(image))
        self._pixels[:] = 0


@contextmanager
def video(path: Path) -> Iterator[Callable[[Windows, Track], None]]:
    with replacing(path) as scratch, ExitStack() as stack:
        film = _Film(scratch, stack)
        yield film.add
        film.show_frame()
