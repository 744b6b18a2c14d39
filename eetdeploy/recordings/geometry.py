"""Flips and turns, for a camera that is not mounted upright."""

from dataclasses import dataclass

import numpy as np

Size = tuple[int, int]


@dataclass(frozen=True)
class Orientation:
    """First mirror the axes that `flip` names, then turn clockwise."""

    flip: str = ""
    rotate: int = 0

    def __bool__(self) -> bool:
        return bool(self.flip or self.rotate)

    def size(self, sensor: Size) -> Size:
        return sensor[::-1] if self.rotate % 180 else sensor

    def apply(self, x: np.ndarray, y: np.ndarray, sensor: Size) -> tuple[np.ndarray, np.ndarray]:
        width, height = sensor
        x, y = width - 1 - x if "x" in self.flip else x, height - 1 - y if "y" in self.flip else y
        for _ in range(self.rotate // 90):
            x, y, width, height = height - 1 - y, x, height, width
        return x, y
