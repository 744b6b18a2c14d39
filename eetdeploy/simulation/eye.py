"""What an eye looks like to an infrared camera, as log brightness."""

from dataclasses import dataclass

import numpy as np

from eetdeploy.events.roi import Roi

SENSOR = (346, 260)
ROI_SIZE = (157, 90)
# Rendered beyond the ROI on every side, so that training can shift it.
MARGIN = 32


@dataclass(frozen=True, eq=False)
class Eye:
    """One person behind one camera. Lengths are sensor pixels, measured from the middle of the ROI."""

    roi: Roi
    pupil_radius: float
    iris_radius: float
    opening: tuple[float, float]  # half the width and half the height between the lids
    levels: tuple[float, float, float, float]  # pupil, iris, sclera, skin
    glints: np.ndarray
    lashes: np.ndarray  # darkness of the lash above each column
    skin: np.ndarray  # texture that moves with the upper lid
    threshold: float  # change of log brightness per event

    @staticmethod
    def random(rng: np.random.Generator) -> "Eye":
        corner = [int(rng.integers(MARGIN, side - size - MARGIN)) for side, size in zip(SENSOR, ROI_SIZE, strict=True)]
        pupil_radius = rng.uniform(10, 25)
        rows, columns = ROI_SIZE[1] + 2 * MARGIN, ROI_SIZE[0] + 2 * MARGIN
        coarse_skin = rng.normal(0, rng.uniform(0.05, 0.12), (rows, columns // 4 + 1))
        return Eye(
            roi=Roi(corner[0], corner[1], *ROI_SIZE),
            pupil_radius=pupil_radius,
            iris_radius=max(rng.uniform(34, 48), pupil_radius + 14),
            opening=(rng.uniform(115, 140), rng.uniform(52, 66)),
            levels=(rng.uniform(-2.2, -1.6), rng.uniform(-0.9, -0.5), rng.uniform(-0.3, -0.1), rng.uniform(-0.3, 0.1)),
            glints=rng.normal(0, 12, (int(rng.integers(1, 3)), 2)),
            lashes=(rng.random(columns) < rng.uniform(0.15, 0.4)) * rng.uniform(0.3, 1.0, columns),
            skin=coarse_skin.repeat(3, axis=0).repeat(4, axis=1)[:, :columns].astype(np.float32),
            threshold=rng.uniform(0.25, 0.4),
        )

    @property
    def middle(self) -> np.ndarray:
        return self.roi.corner + self.roi.size / 2

    def lids(self, x: np.ndarray, gaze: np.ndarray, closure: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the upper and the lower lid at columns `x`. The upper one follows the gaze a little."""
        lower = self.opening[1] * (1 - (x / self.opening[0]) ** 2)
        upper = -lower + 0.25 * gaze[1]
        return upper + closure * (lower - upper), lower

    def shows_pupil(self, gaze: np.ndarray, closure: float) -> bool:
        """Whether the pupil's centre is between the lids."""
        upper, lower = self.lids(gaze[:1], gaze, closure)
        return bool(upper[0] < gaze[1] < lower[0])

    def render(self, gaze: np.ndarray, closure: float) -> np.ndarray:
        """The ROI and its margin with the pupil at `gaze`, and the lid from open (0) to shut (1)."""
        x, y = (np.arange(side + 2 * MARGIN, dtype=np.float32) - (side - 1) / 2 - MARGIN for side in ROI_SIZE)
        y = y[:, None]
        upper, lower = (lid.astype(np.float32) for lid in self.lids(x, gaze, closure))
        image = self._eyeball(x, y, gaze)
        above_lid = upper - y
        skin_row = np.clip(above_lid + 20, 0, len(self.skin) - 1).astype(np.intp)
        skin = self.levels[3] + np.take_along_axis(self.skin, skin_row, axis=0)
        image += _edge(above_lid) * (skin - image)
        image += _edge(y - lower) * (self.levels[3] - image)
        lash_column = np.clip(x * (1 - above_lid / 250) - x[0], 0, len(x) - 1).astype(np.intp)
        return image - self.lashes[lash_column] * _edge(11 - np.abs(above_lid - 6))

    def _eyeball(self, x: np.ndarray, y: np.ndarray, gaze: np.ndarray) -> np.ndarray:
        pupil, iris, sclera, _ = self.levels
        gaze_x, gaze_y = gaze.tolist()
        foreshortening = 1 - (gaze_x / 120) ** 2
        radius = np.sqrt(((x - gaze_x) / foreshortening) ** 2 + (y - gaze_y) ** 2)
        image = sclera + (iris - sclera) * _edge((self.iris_radius - radius) / 4)
        image += (pupil - iris) * _edge(self.pupil_radius - radius)
        for glint_x, glint_y in (self.glints + gaze / 2).tolist():
            image += _edge(2.5 - np.sqrt((x - glint_x) ** 2 + (y - glint_y) ** 2)) * (0.6 - image)
        return image


def _edge(inside: np.ndarray) -> np.ndarray:
    """From 0 to 1 over two pixels, as a lens blurs an edge."""
    return np.clip(inside / 2 + 0.5, 0, 1)
