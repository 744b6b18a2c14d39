"""A model: all that a target needs to know."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.windows import NO_RULE, WindowRule, Windows
from eetdeploy.graph.check import check_graph
from eetdeploy.graph.heads import Estimates, Head
from eetdeploy.graph.layers import Graph
from eetdeploy.graph.reference import run_graph

# The entries that commands compute with. All others are only shown.
READ_PROVENANCE = {"training_fingerprints": list, "events_per_window": int}


@dataclass(frozen=True, eq=False)
class Model:
    """An integer graph. With a recipe and a head it is a tracker; without them it only maps tensors to tensors.

    A tracker with `whole_sensor` was trained on all of the sensor, so that is its ROI unless another is given.
    """

    name: str
    graph: Graph
    recipe: FrameRecipe | None = None
    head: Head | None = None
    rule: WindowRule = NO_RULE
    provenance: dict[str, Any] = field(default_factory=dict)
    whole_sensor: bool = False

    def __post_init__(self) -> None:
        check_graph(self.graph)
        if not (isinstance(self.name, str) and isinstance(self.provenance, dict)):
            raise InputError("a model's name is text, and its provenance a table")
        for key, kind in READ_PROVENANCE.items():
            if key in self.provenance and not isinstance(self.provenance[key], kind):
                raise InputError(f"{key} in the model's provenance must be of the type {kind.__name__}")
        if (self.recipe is None) != (self.head is None):
            raise InputError("a tracker needs both a frame recipe and a head")
        if self.recipe and self.recipe.shape != self.graph.input_shape:
            raise InputError(f"the frame has shape {self.recipe.shape} but the graph takes {self.graph.input_shape}")
        if self.head and (self.head.input_shape != self.graph.output_shape or not self.graph.output.wide):
            raise InputError(f"the {self.head.kind} head needs a 32-bit output of shape {self.head.input_shape}")

    @property
    def is_tracker(self) -> bool:
        return self.recipe is not None

    @property
    def trained_on(self) -> str:
        return str(self.provenance.get("trained_on", "not stated"))

    def tracker_parts(self) -> tuple[FrameRecipe, Head]:
        if self.recipe is None or self.head is None:
            raise InputError(f"model {self.name} has no frame recipe and head, so it cannot track; choose another")
        return self.recipe, self.head

    def new_state(self) -> np.ndarray:
        """What the model remembers before its first window. It is empty if the model has no memory."""
        return np.zeros(self.graph.state_size, np.int8)

    def estimate(self, windows: Windows, state: np.ndarray | None = None) -> Estimates:
        """The pupil's position in each window, exactly as the firmware computes it.

        To go on with a sequence in the next call, pass a `state` from `new_state()`. It is updated in place.
        """
        recipe, head = self.tracker_parts()
        state = self.new_state() if state is None else state
        if state.shape != (self.graph.state_size,) or state.dtype != np.int8:
            raise InputError(f"the state is not one of model {self.name}; get one from its new_state()")
        outputs = (run_graph(self.graph, frames, state) for frames in recipe.batches(windows, 16))
        return Estimates.join([head.decode(output, windows.roi) for output in outputs])
