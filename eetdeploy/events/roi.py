"""The region of interest: the part of the sensor that a model looks at."""

from dataclasses import dataclass

import numpy as np

from eetdeploy.errors import InputError

# Up to this side, the firmware's fixed-point scaling equals an exact division.
MAX_ROI_SIDE = 2048
MAX_SENSOR_SIDE = 8192


@dataclass(frozen=True)
class Roi:
    """A rectangle of sensor pixels. `x` is its first column and `y` its first row."""

    x: int
    y: int
    width: int
    height: int

    def __post_init__(self) -> None:
        if not (0 < self.width <= MAX_ROI_SIDE and 0 < self.height <= MAX_ROI_SIDE):
            raise InputError(f"the ROI is {self.width} x {self.height}; each side must be 1 to {MAX_ROI_SIDE}")
        if not (0 <= self.x < MAX_SENSOR_SIDE and 0 <= self.y < MAX_SENSOR_SIDE):
            raise InputError(f"the ROI starts at {self.x},{self.y}; both must be 0 to {MAX_SENSOR_SIDE - 1}")

    def __str__(self) -> str:
        """As --roi takes it."""
        return f"{self.x},{self.y},{self.width},{self.height}"

    @property
    def size(self) -> np.ndarray:
        return np.array([self.width, self.height])

    @property
    def corner(self) -> np.ndarray:
        """The outer corner. Pixel centres have whole coordinates, so it lies half a pixel before the first."""
        return np.array([self.x - 0.5, self.y - 0.5])

    def contains(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x >= self.x) & (x < self.x + self.width) & (y >= self.y) & (y < self.y + self.height)

    def fraction(self, positions: np.ndarray) -> np.ndarray:
        """Sensor positions [..., 2] as fractions of the ROI, 0 to 1 inside it."""
        return (positions - self.corner) / self.size
