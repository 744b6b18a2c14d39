"""A graph as a trainable network, and its float form."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.windows import Windows
from eetdeploy.graph.heads import Estimates, Head
from eetdeploy.graph.layers import HALVING_POOL, INPUT, Graph, Layer
from eetdeploy.graph.model import Model
from eetdeploy.training.aissm import CONFIDENCE
from eetdeploy.training.categorical import choose_class

INPUT_SCALE = 1 / 128
# Float outputs go through the integer head, in steps too fine to matter.
FLOAT_EXPONENT = -16
# A bounded ReLU starts in the middle of its range, where it has a gradient.
BOUNDED_BIAS = 0.3

Tensors = dict[str, Tensor]


class Stage(nn.Module):
    """A layer with weights, and the max pool that follows it.

    Pooling straight after the sum gives the same result as pooling after the ReLU, with a quarter of the work
    in between. Weights are kept as a matrix, which the Muon optimizer needs.

    What is joined, blended or remembered is `bounded`: it has the input's scale, and is clipped as integers are.
    """

    def __init__(self, layer: Layer, graph: Graph) -> None:
        super().__init__()
        readers, outputs = graph.readers(layer.name), len(layer.weights)
        self.layer, self.recurrent = layer, layer.name in graph.remembering
        self.pooled = any(reader.pool == HALVING_POOL for reader in readers)
        self.bounded = any(reader.op in ("concat", "blend") for reader in readers)
        self.lowest = 0 if layer.activation == "relu" else -128
        self.weight = nn.Parameter(torch.zeros(outputs, layer.weights.size // outputs))
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=layer.bias is not None)

    @property
    def is_feature(self) -> bool:
        """Whether it is an ordinary ReLU layer on the present frame. Only those may run in 16 bits."""
        return self.layer.activation == "relu" and not (self.bounded or self.recurrent)

    def function(self) -> Callable[[Tensor], Tensor]:
        """The stage with its present weights, which are then worked out once for all the steps of a sequence."""
        raise NotImplementedError

    def weighted_sum(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        x = x if self.is_feature else x.to(torch.promote_types(x.dtype, torch.float32))
        weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
        if self.layer.op == "linear":
            return functional.linear(x.flatten(1), weight, bias)[:, :, None, None]
        sums = functional.conv2d(x, weight.view(self.layer.weights.shape), bias, padding=self.layer.pad)
        sums = sums.contiguous(memory_format=torch.channels_last)
        return functional.max_pool2d(sums, 2) if self.pooled else sums


class FloatStage(Stage):
    """Features have batch normalisation. It has no gain: that could turn negative, and make pooling first wrong."""

    mean: Tensor
    variance: Tensor

    def __init__(self, layer: Layer, graph: Graph) -> None:
        super().__init__(layer, graph)
        nn.init.normal_(self.weight, std=0.01 if layer.wide or layer.name == CONFIDENCE else 0.05)
        nn.init.constant_(self.bias, BOUNDED_BIAS if self.bounded and not self.lowest else 0)
        self.register_buffer("mean", torch.zeros(len(self.bias)))
        self.register_buffer("variance", torch.ones(len(self.bias)))

    def function(self) -> Callable[[Tensor], Tensor]:
        return self

    def forward(self, x: Tensor) -> Tensor:
        if self.is_feature:
            sums, gain = self.weighted_sum(x, self.weight), torch.ones_like(self.bias)
            return functional.batch_norm(sums, self.mean, self.variance, gain, self.bias, self.training).relu_()
        sums = self.weighted_sum(x, self.weight, self.bias)
        if self.bounded:
            return functional.hardtanh(sums, self.lowest * INPUT_SCALE, 1)
        return sums.relu() if self.layer.activation else sums

    def folded(self) -> tuple[Tensor, Tensor]:
        """Weights and bias with the batch normalisation folded in."""
        gain = torch.rsqrt(self.variance + 1e-5) if self.is_feature else torch.ones_like(self.bias)
        return self.weight.detach() * gain[:, None], self.bias.detach() - self.mean * gain


class Network(nn.Module):
    """From int8 frames to real-valued outputs. Sequences come step by step: all first frames, then all second ones."""

    weight_decay = 0.0
    samples_classes = False  # in training; otherwise the likeliest is taken
    one: float  # the value of a chosen class

    def __init__(self, blueprint: Model, stage_type: type[Stage]) -> None:
        super().__init__()
        self.blueprint, self.rule, self.whole_sensor = blueprint, blueprint.rule, blueprint.whole_sensor
        graph = blueprint.graph
        self.stages = [stage_type(layer, graph) for layer in graph.layers if layer.weight is not None]
        for stage in self.stages:
            self.add_module(stage.layer.name, stage)
        needed = {state.source for state in graph.states}
        for layer in reversed(graph.layers):
            needed |= set(layer.inputs) if layer.name in needed else set()
        # Only the loop has to run once per step.
        self._before = [layer for layer in graph.layers if layer.name not in graph.remembering]
        self._loop = [layer for layer in graph.layers if layer.name in graph.remembering & needed]
        self._after = [layer for layer in graph.layers if layer.name in graph.remembering - needed]

    def tracker_parts(self) -> tuple[FrameRecipe, Head]:
        return self.blueprint.tracker_parts()

    @property
    def device(self) -> torch.device:
        return self.stages[0].weight.device

    def prepare(self, frames: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(frames).to(self.device, dtype)

    def scale_of(self, tensor: str) -> float:
        """The real value of one unit of a traced tensor."""
        return 1.0

    def blend(self, gate: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return torch.lerp(b, a, gate)

    def trace(self, x: Tensor, state: Tensor | None = None) -> Tensors:
        """Every tensor in its own units. `state` has a row per sequence, and is updated in place."""
        graph, functions = self.blueprint.graph, {stage.layer.name: stage.function() for stage in self.stages}
        tensors = self._run(self._before, {INPUT: x}, functions)
        if not graph.states:
            return tensors
        if state is None:
            state = x.new_zeros(1, graph.state_size, dtype=torch.promote_types(x.dtype, torch.float32))
        read = [*(name for layer in self._loop for name in layer.inputs), *(each.source for each in graph.states)]
        present = {name: tensors[name].split(len(state)) for name in read if name in tensors}
        kept: Sequence[Tensor] = state.clone()[:, :, None, None].split([each.size for each in graph.states], 1)
        steps = []
        for step in range(len(x) // len(state)):
            known = {name: parts[step] for name, parts in present.items()}
            known |= {each.name: value for each, value in zip(graph.states, kept, strict=True)}
            steps.append(self._run(self._loop, known, functions))
            kept = [steps[-1][each.source] for each in graph.states]
        state.copy_(torch.cat(list(kept), 1).flatten(1).detach())
        tensors |= {name: torch.cat([step[name] for step in steps]) for name in steps[0] if name not in tensors}
        return self._run(self._after, tensors, functions)

    def _run(self, layers: list[Layer], tensors: Tensors, functions: dict[str, Callable[[Tensor], Tensor]]) -> Tensors:
        for layer in layers:
            # The confidence learns from its own label alone.
            inputs = [tensors[name].detach() if name == CONFIDENCE else tensors[name] for name in layer.inputs]
            tensors[layer.name] = (
                functions[layer.name](*inputs) if layer.name in functions else self._mix(layer, inputs)
            )
        return tensors

    def _mix(self, layer: Layer, inputs: list[Tensor]) -> Tensor:
        if layer.op == "concat":
            return torch.cat(inputs, 1)
        if layer.op == "blend":
            return self.blend(*inputs)
        if layer.op == "onehot":
            sampling = self.training and self.samples_classes
            return choose_class(inputs[0] * self.scale_of(layer.inputs[0]), layer.classes, sampling) * self.one
        if layer.eltwise:
            total = inputs[0] + inputs[1]
            return total - (total.detach() - self.one).relu()
        return inputs[0]  # its pool is part of the stage before

    def output_of(self, tensors: Tensors) -> Tensor:
        name = self.blueprint.graph.output.name
        return tensors[name] * self.scale_of(name)

    def forward(self, x: Tensor, state: Tensor | None = None) -> Tensor:
        return self.output_of(self.trace(x, state))

    def set_progress(self, progress: float) -> None:
        """Told how far training has come, from 0 to 1."""

    def new_state(self) -> np.ndarray:
        return np.zeros(self.blueprint.graph.state_size, np.float32)

    @torch.no_grad()
    def estimate(self, windows: Windows, state: np.ndarray | None = None) -> Estimates:
        self.eval()
        recipe, head = self.tracker_parts()
        head, state = replace(head, exponent=FLOAT_EXPONENT), self.new_state() if state is None else state
        carried = self.prepare(state[None])
        outputs = [self(self.prepare(frames), carried).nan_to_num().cpu().numpy() for frames in recipe.batches(windows)]
        state[:] = carried[0].cpu().numpy()
        return Estimates.join([head.decode(np.round(np.ldexp(real, -FLOAT_EXPONENT)), windows.roi) for real in outputs])


class FloatNetwork(Network):
    weight_decay = 0.1
    one = 1.0

    def __init__(self, blueprint: Model) -> None:
        super().__init__(blueprint, FloatStage)

    def trace(self, x: Tensor, state: Tensor | None = None) -> Tensors:
        return super().trace(x * INPUT_SCALE, state)
