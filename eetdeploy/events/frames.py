"""The integer recipe from a window's events to a network's input. `eet_frame.c` computes the same."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.roi import Roi
from eetdeploy.events.windows import Windows

MAX_FRAME_SIDE = 512
# Each polarity has its own saturating counter, so the order of events never matters.
MAX_COUNT = 255


@dataclass(frozen=True)
class FrameRecipe:
    """Count each polarity on a `width` x `height` grid over the ROI, then scale by `gain` and clip to int8.

    `planes` is "signed" (ON minus OFF) or "polarity" (OFF, then ON). `binary` stops the counts at one.
    `fold` moves each fold x fold block of cells into channels, row by row, with a cell's planes adjacent.
    """

    width: int
    height: int
    planes: str = "signed"
    gain: int = 32
    fold: int = 1
    binary: bool = False

    def __post_init__(self) -> None:
        for name, highest in (("width", MAX_FRAME_SIDE), ("height", MAX_FRAME_SIDE), ("gain", 127), ("fold", 8)):
            value = getattr(self, name)
            if not (isinstance(value, int) and 1 <= value <= highest):
                raise InputError(f"the frame's {name} is {value!r}, not a whole number from 1 to {highest}")
        if self.planes not in ("signed", "polarity"):
            raise InputError(f"the frame's planes are {self.planes!r}, not 'signed' or 'polarity'")
        if self.width % self.fold or self.height % self.fold:
            raise InputError(f"a {self.width} x {self.height} frame cannot be folded by {self.fold}")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns of the network's input."""
        planes = 1 if self.planes == "signed" else 2
        return planes * self.fold**2, self.height // self.fold, self.width // self.fold

    @property
    def max_count(self) -> int:
        return 1 if self.binary else MAX_COUNT

    def __str__(self) -> str:
        planes = "ON minus OFF" if self.planes == "signed" else "OFF and ON planes"
        options = (f", folded by {self.fold}" if self.fold > 1 else "") + (", binary" if self.binary else "")
        return f"{self.width} x {self.height}, {planes}, gain {self.gain}{options}"

    def frame(self, x: np.ndarray, y: np.ndarray, p: np.ndarray, roi: Roi) -> np.ndarray:
        """One window's events as int8 [C, H, W]."""
        return self.finish(self.count(x, y, p, roi)[None])[0]

    def count(self, x: np.ndarray, y: np.ndarray, p: np.ndarray, roi: Roi) -> np.ndarray:
        """Events per cell and polarity, [height, width, 2]."""
        inside = roi.contains(x, y)
        column = (x[inside].astype(np.int32) - roi.x) * self.width // roi.width
        row = (y[inside].astype(np.int32) - roi.y) * self.height // roi.height
        cells = (row * self.width + column) * 2 + p[inside]
        return np.bincount(cells, minlength=self.height * self.width * 2).reshape(self.height, self.width, 2)

    def finish(self, counts: np.ndarray) -> np.ndarray:
        """Counts [N, height, width, 2] as int8 frames [N, C, H, W]."""
        counts = np.minimum(counts, self.max_count).astype(np.int16)
        planes = counts[..., 1:] - counts[..., :1] if self.planes == "signed" else counts
        frames = np.clip(planes * self.gain, -128, 127).astype(np.int8)
        channels, rows, columns = self.shape
        blocks = frames.reshape(len(frames), rows, self.fold, columns, self.fold, -1).transpose(0, 1, 3, 2, 4, 5)
        return blocks.reshape(len(frames), rows, columns, channels).transpose(0, 3, 1, 2)

    def batches(self, windows: Windows, size: int = 64) -> Iterator[np.ndarray]:
        """The frames of all windows in order, `size` at a time."""
        for start in range(0, len(windows), size):
            indices = range(start, min(start + size, len(windows)))
            yield self.finish(np.stack([self.count(*windows.events(index), windows.roi) for index in indices]))
