"""A window's events as images, at the scale at which a pupil has its usual size."""

from dataclasses import dataclass

import cv2
import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.roi import Roi

# In canvas pixels, as are all lengths of the search.
USUAL_DIAMETER = 36
MARGIN = 24  # a pupil at the ROI's edge has an arc beyond it
MAX_SIDE = 2048
EDGE_BLUR, SURROUND = 1.2, 23
HALF_DENSITY = 0.15  # of active pixels


@dataclass(frozen=True)
class View:
    """The ROI with a margin. `scale` is sensor pixels per canvas pixel."""

    roi: Roi
    scale: float

    @staticmethod
    def of(roi: Roi, pupil_px: float) -> "View":
        view = View(roi, pupil_px / USUAL_DIAMETER)
        if max(view.size) > MAX_SIDE:
            raise InputError(f"the ROI {roi} is too large to search for a pupil of {pupil_px:g} px; check --pupil-px")
        return view

    @property
    def size(self) -> tuple[int, int]:
        """Even, so that it can be halved."""
        width, height = (2 * (int(side / self.scale / 2) + 1 + MARGIN) for side in (self.roi.width, self.roi.height))
        return width, height

    def to_canvas(self, positions: np.ndarray) -> np.ndarray:
        return (positions - (self.roi.x, self.roi.y)) / self.scale + MARGIN

    def to_sensor(self, positions: np.ndarray) -> np.ndarray:
        return (positions - MARGIN) * self.scale + (self.roi.x, self.roi.y)


@dataclass(frozen=True, eq=False)
class Canvas:
    """Images are [height, width, 2], with the planes OFF and ON."""

    points: np.ndarray  # x and y of each active pixel
    polarity: np.ndarray
    density: np.ndarray  # 0 to 1, and saturating, so that a glint does not outweigh an arc
    ridges: np.ndarray  # above 0 on a line of events, and about 0 in a field of them

    @staticmethod
    def of(view: View, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> "Canvas":
        width, height = view.size
        column, row = np.rint(view.to_canvas(np.column_stack([x, y]))).astype(np.int64).T
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        active = np.zeros((height, width, 2), bool)
        active[row[inside], column[inside], p[inside]] = True
        cells = np.flatnonzero(active)
        blurred = cv2.GaussianBlur(active.astype(np.float32), (7, 7), EDGE_BLUR)
        density = blurred / (blurred + np.float32(HALF_DENSITY))
        ridges = density - cv2.blur(density, (SURROUND, SURROUND))
        points = np.column_stack([cells // 2 % width, cells // 2 // width]).astype(np.float32)
        return Canvas(points, cells % 2, density, ridges)
