"""First guesses, by correlation. A moving pupil darkens the arc ahead of it, and brightens the arc behind."""

from functools import cache

import cv2
import numpy as np

from eetdeploy.annotation.canvas import Canvas

RADII = (10, 12.5, 15.5, 19, 23, 28)
SHRINK = 3
APART = 3  # shrunk pixels between two guesses


@cache
def _templates(radius: float) -> list[np.ndarray]:
    """A ring weighted by 1, and by the cosine and the sine of the angle. An arc in any direction is a mix of them."""
    reach = int(1.3 * radius / SHRINK) + 1
    y, x = SHRINK * np.mgrid[-reach : reach + 1, -reach : reach + 1]
    distance = np.maximum(np.hypot(x, y), 1)
    ring = np.exp(-0.5 * ((distance - radius) / (1 + 0.05 * radius)) ** 2)
    # A small ring fits among the lashes by chance, so a match counts by its length.
    ring *= radius**0.8 / ring.sum()
    return [(ring * weight).astype(np.float32) for weight in (0.8, x / distance, y / distance)]


def match_arcs(canvas: Canvas) -> np.ndarray:
    """[radius, row, column]: the match of an ON arc times that of the OFF arc opposite, in their best direction."""
    small = cv2.resize(canvas.ridges, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)
    off, on = (
        np.array(
            [[cv2.filter2D(plane, -1, each, borderType=cv2.BORDER_CONSTANT) for each in _templates(r)] for r in RADII]
        )
        for plane in cv2.split(small)
    )
    direction = on[:, 1:] - off[:, 1:]
    direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-6
    behind = on[:, 0] + (on[:, 1:] * direction).sum(axis=1)
    ahead = off[:, 0] - (off[:, 1:] * direction).sum(axis=1)
    return np.maximum(behind, 0) * np.maximum(ahead, 0)


def best_circles(matches: np.ndarray, count: int) -> list[np.ndarray]:
    """The best matches as ellipses, each of a place or a size of its own."""
    left, circles = matches.copy(), []
    for _ in range(count):
        size, row, column = (int(place) for place in np.unravel_index(left.argmax(), left.shape))
        if left[size, row, column] <= 0:
            break
        circles.append(_circle((np.array([column, row]) + 0.5) * SHRINK - 0.5, RADII[size]))
        near = [slice(max(at - reach, 0), at + reach + 1) for at, reach in ((size, 1), (row, APART), (column, APART))]
        left[tuple(near)] = 0
    return circles


def circle_at(matches: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """With the radius that matches best there."""
    column, row = np.clip(centre // SHRINK, 0, np.array(matches.shape[:0:-1]) - 1).astype(int)
    there = matches[:, row, column]
    return _circle(centre, RADII[there.argmax() if there.any() else len(RADII) // 2])


def _circle(centre: np.ndarray, radius: float) -> np.ndarray:
    return np.array([*centre, radius, radius, 0], np.float32)
