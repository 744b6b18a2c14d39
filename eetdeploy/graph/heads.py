"""From a network's outputs to a position, in integers. `eet_head.c` computes the same."""

from dataclasses import dataclass

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.roi import Roi
from eetdeploy.graph.layers import Shape

KINDS = ("regression", "rated", "grid", "heatmap")
MAX_GRID_SIDE = 64
WHOLE_ROI = 1 << 16  # a place is a fraction of the ROI, in these units
SUBPIXELS = 256  # per sensor pixel, and per cell
SCORE_BITS = 4
MAX_SCORE = 1 << 20
MAX_OFFSET = 2 * SUBPIXELS
# 4096 * 2^(-i/16): the softmax's weight for a score that is i sixteenths below the best.
FALLOFF = np.round(4096 * 2.0 ** (-np.arange(16) / 16)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Estimates:
    """One estimate per window: x and y in 1/256 sensor pixels (0 where not visible), and a confidence of 0 to 255."""

    fixed: np.ndarray
    visible: np.ndarray
    confidence: np.ndarray

    def __len__(self) -> int:
        return len(self.visible)

    @property
    def positions(self) -> np.ndarray:
        """[N, 2] in sensor pixels, NaN where the pupil is not visible."""
        return np.where(self.visible[:, None], self.fixed / SUBPIXELS, np.nan)

    @staticmethod
    def join(parts: list["Estimates"]) -> "Estimates":
        parts = parts or [Estimates(np.zeros((0, 2), np.int64), np.zeros(0, bool), np.zeros(0, np.int64))]
        return Estimates(*(np.concatenate(column) for column in zip(*(vars(p).values() for p in parts), strict=True)))


@dataclass(frozen=True)
class Head:
    """An output's real value is the integer times 2^exponent. Scores are base-2 logarithms of probabilities.

    regression  x and y, from -1 to 1 across the ROI.
    rated       the same, and a confidence from 0 to 1.
    grid        a score per cell, row by row, and a last one for "not visible".
    heatmap     planes of scores, x offsets and y offsets (in cells). "Not visible" has the fixed score 0.
    """

    kind: str
    exponent: int = 0
    columns: int = 1
    rows: int = 1

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"{self.kind!r} is not a head; choose from {', '.join(KINDS)}")
        if not all(type(side) is int and 1 <= side <= MAX_GRID_SIDE for side in (self.columns, self.rows)):
            raise InputError(f"a head has 1 to {MAX_GRID_SIDE} columns and rows, not {self.columns} x {self.rows}")
        if type(self.exponent) is not int or not -30 <= self.exponent <= 0:
            raise InputError(f"a head's exponent is -30 to 0, not {self.exponent}")

    @property
    def input_shape(self) -> Shape:
        shapes = {"regression": (2, 1, 1), "rated": (3, 1, 1), "grid": (self.rows * self.columns + 1, 1, 1)}
        return shapes.get(self.kind, (3, self.rows, self.columns))

    @property
    def has_cells(self) -> bool:
        """Only such a head can say "not visible"."""
        return self.kind in ("grid", "heatmap")

    @property
    def reach(self) -> int:
        """Cells on each side of the best one that share in the position. A second peak further off is ignored."""
        return 2 if self.kind == "grid" else 1

    def __str__(self) -> str:
        return f"{self.kind} {self.columns} x {self.rows}" if self.has_cells else self.kind

    def decode(self, outputs: np.ndarray, roi: Roi) -> Estimates:
        outputs = outputs.astype(np.int64)
        if self.has_cells:
            place, visible, confidence = self._soft_peak(*self._cells(outputs))
        else:
            outputs = outputs.reshape(-1, self.input_shape[0])
            place = WHOLE_ROI // 2 + self._fixed(outputs[:, :2], 15, WHOLE_ROI // 2)
            visible, confidence = np.ones(len(place), bool), np.full(len(place), 255)
            if self.kind == "rated":
                confidence = np.maximum(self._fixed(outputs[:, 2], 8, 255), 0)
        fixed = np.array([roi.x, roi.y]) * SUBPIXELS - SUBPIXELS // 2 + (place * roi.size >> 8)
        return Estimates(fixed * visible[:, None], visible, confidence)

    def _fixed(self, values: np.ndarray, fraction_bits: int, limit: int) -> np.ndarray:
        shift = self.exponent + fraction_bits
        return np.clip(values << shift if shift >= 0 else values >> -shift, -limit, limit)

    def _cells(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores [N, cells], the score of "not visible" [N], and offsets [N, 2, cells]."""
        count, cells = len(outputs), self.rows * self.columns
        if self.kind == "grid":
            scores = self._fixed(outputs.reshape(count, cells + 1), SCORE_BITS, MAX_SCORE)
            return scores[:, :-1], scores[:, -1], np.zeros((count, 2, cells), np.int64)
        planes = outputs.reshape(count, 3, cells)
        scores = self._fixed(planes[:, 0], SCORE_BITS, MAX_SCORE)
        return scores, np.zeros(count, np.int64), self._fixed(planes[:, 1:], 8, MAX_OFFSET)

    def _soft_peak(
        self, scores: np.ndarray, hidden_score: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The softmax-weighted mean of the cells around the best one.

        The confidence is their share of all the weight. Below a half, the pupil is more likely hidden or elsewhere,
        and the answer is "not visible".
        """
        cell = np.stack(np.divmod(np.arange(scores.shape[1]), self.columns)[::-1])
        peak = cell.T[scores.argmax(axis=1)]
        steps = cell - peak[:, :, None]
        top = np.maximum(scores.max(axis=1), hidden_score)
        weights, hidden_weight = _weight(top[:, None] - scores), _weight(top - hidden_score)
        near = weights * (np.abs(steps) <= self.reach).all(axis=1)
        near_total, total = near.sum(axis=1), weights.sum(axis=1) + hidden_weight
        pull = (near[:, None] * (steps * SUBPIXELS + offsets)).sum(axis=2) // np.maximum(near_total, 1)[:, None]
        sides = np.array([self.columns, self.rows])
        in_cells = np.clip(peak * SUBPIXELS + SUBPIXELS // 2 + pull, 0, sides * SUBPIXELS)
        return in_cells * 256 // sides, 2 * near_total >= total, near_total * 255 // total


def _weight(below_top: np.ndarray) -> np.ndarray:
    return FALLOFF[below_top & 15] >> np.minimum(below_top >> SCORE_BITS, 31)
