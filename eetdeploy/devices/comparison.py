"""Feeds windows to firmware, and compares every integer with the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eetdeploy.devices.device import Cost
from eetdeploy.devices.protocol import MAX_ITEMS, READ_INPUT, READ_OUTPUT, Link
from eetdeploy.events.windows import Windows
from eetdeploy.graph.layers import INPUT
from eetdeploy.graph.model import Model
from eetdeploy.graph.reference import pool, trace_graph
from eetdeploy.hardware.project import Probe
from eetdeploy.hardware.tensors import checksum, firmware_order


@dataclass(frozen=True, eq=False)
class Case:
    """One window of `windows`, or without those just an input tensor."""

    label: str
    frame: np.ndarray
    windows: Windows | None = None
    index: int = 0


def window_cases(model: Model, recordings: Sequence[Windows]) -> Iterator[Case]:
    recipe, _ = model.tracker_parts()
    for windows in recordings:
        for index in range(len(windows)):
            yield Case(
                f"a window of user {windows.user}", recipe.frame(*windows.events(index), windows.roi), windows, index
            )


def noise_cases(model: Model, count: int) -> Iterator[Case]:
    """Dense and sparse in turn, since kernels may skip what is empty."""
    rng, shape = np.random.default_rng(1), model.graph.input_shape
    for number in range(count):
        kept = rng.random(shape[1:]) < (0.03 if number % 2 else 1)
        yield Case(f"random input {number}", rng.integers(-128, 128, shape, np.int8) * kept)


@dataclass(frozen=True)
class Stage:
    name: str
    kernel: str
    cost: Cost


@dataclass(eq=False)
class Comparison:
    link: Link
    model: Model
    probes: Sequence[Probe]
    case: Case

    @cached_property
    def tensors(self) -> dict[str, np.ndarray]:
        return trace_graph(self.model.graph, self.case.frame[None])

    def end_to_end(self) -> tuple[Cost, str | None]:
        """The cost from events to position, and what is wrong with the result, if anything."""
        outputs, windows = self.tensors[self.model.graph.output.name], self.case.windows
        cost, problem = self._send(), None
        if windows is None:
            cost += self.link.run()
        else:
            found, locating = self.link.locate()
            cost += locating
            estimate = self.model.tracker_parts()[1].decode(outputs, windows.roi)
            wanted = (*estimate.fixed[0].tolist(), int(estimate.visible[0]), int(estimate.confidence[0]))
            if found != wanted:
                problem = f"the head differs: x, y, visible and confidence are {found} instead of {wanted}"
        return cost, self._first_difference("the output", READ_OUTPUT, outputs[0]) or problem

    def step_by_step(self) -> tuple[list[Stage], str | None]:
        """The cost of each stage, up to the first that differs."""
        stages = [Stage("events", "", self._send())]
        if self.case.windows is not None:
            stages.append(Stage("frame", "", self.link.take_frame()))
        if problem := self._check("the input frame", READ_INPUT, self.tensors[INPUT][0]):
            return stages, problem
        pools = {layer.name: layer.pool for layer in self.model.graph.layers}
        for number, probe in enumerate(self.probes):
            stages.append(Stage(probe.layer, probe.kernel, self.link.step(number)))
            if probe.tensor is not None:
                wanted = pool(self.tensors[probe.tensor], pools.get(probe.pooled_by or ""))
                if problem := self._check(f"layer {probe.layer}", number, wanted[0, :, : probe.rows, : probe.columns]):
                    return stages, problem
        return stages, None

    def _send(self) -> Cost:
        if (windows := self.case.windows) is not None:
            return self.link.send_window(windows.roi, *windows.events(self.case.index))
        self.link.write_input(self.case.frame)
        return Cost()

    def _check(self, what: str, source: int, wanted: np.ndarray) -> str | None:
        if self.link.checksum(source) == checksum(wanted):
            return None
        return self._first_difference(what, source, wanted) or f"{what} differs in its size"

    def _first_difference(self, what: str, source: int, wanted: np.ndarray) -> str | None:
        values = firmware_order(wanted)
        for start in range(0, len(values), MAX_ITEMS):
            part = values[start : start + MAX_ITEMS]
            found = self.link.read(source, start, len(part))
            for index in np.flatnonzero(found != part)[:1]:
                row, column, channel = np.unravel_index(start + index, (*wanted.shape[1:], len(wanted)))
                place = f"channel {channel}, row {row}, column {column}"
                return f"{what} differs at {place}: {found[index]} instead of {part[index]}"
        return None
