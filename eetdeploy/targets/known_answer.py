"""The input that firmware tests itself with at boot, and the reference's answer to it."""

from dataclasses import dataclass

import numpy as np

from eetdeploy.events.roi import Roi
from eetdeploy.graph.model import Model
from eetdeploy.graph.reference import run_graph
from eetdeploy.hardware.tensors import checksum

ROI = Roi(90, 80, 157, 90)
RING_EVENTS, NOISE_EVENTS = 220, 40


@dataclass(frozen=True, eq=False)
class KnownAnswer:
    frame: np.ndarray  # [C, H, W]
    output_checksum: int
    roi: Roi = ROI
    events: np.ndarray | None = None  # rows of x, y and polarity
    position: tuple[int, ...] = ()


def known_answer(model: Model) -> KnownAnswer:
    """For a tracker, a ring of events like a moving pupil's. For a bare network, noise."""
    rng = np.random.default_rng(0)
    if not model.is_tracker:
        frame = rng.integers(-128, 128, model.graph.input_shape, np.int8)
        return KnownAnswer(frame, checksum(run_graph(model.graph, frame[None])[0]))
    recipe, head = model.tracker_parts()
    angle, radius = rng.uniform(0, 2 * np.pi, RING_EVENTS), rng.normal(18, 0.8, RING_EVENTS)
    ring = [ROI.x + 60 + radius * np.cos(angle), ROI.y + 50 + radius * np.sin(angle), np.cos(angle) < 0]
    noise = rng.integers(0, (346, 260, 2), (NOISE_EVENTS, 3))
    events = np.concatenate([np.column_stack(ring).astype(np.int64), noise])
    frame = recipe.frame(events[:, 0], events[:, 1], events[:, 2], ROI)
    outputs = run_graph(model.graph, frame[None])
    return KnownAnswer(frame, checksum(outputs[0]), ROI, events, tuple(head.decode(outputs, ROI).fixed[0].tolist()))
