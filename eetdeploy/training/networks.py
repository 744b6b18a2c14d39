"""The float network, and what it shares with the fake-quantized one."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.windows import Windows
from eetdeploy.graph.heads import Estimates, Head
from eetdeploy.graph.layers import HALVING_POOL, Layer
from eetdeploy.graph.model import Model

INPUT_SCALE = 1 / 128
# Float outputs go through the integer head, in steps too fine to matter.
FLOAT_EXPONENT = -16


class Stage(nn.Module):
    """A layer with weights, and the max pool that follows it.

    Pooling straight after the sum gives the same result as pooling after the ReLU, with a quarter of the work
    in between. Weights are kept as a matrix, which the Muon optimizer needs.
    """

    def __init__(self, layer: Layer, pooled: bool) -> None:
        super().__init__()
        self.layer, self.pooled = layer, pooled
        outputs = len(layer.weights)
        self.weight = nn.Parameter(torch.zeros(outputs, layer.weights.size // outputs))
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=layer.bias is not None)

    def weighted_sum(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        weight, bias = weight.to(x.dtype), None if bias is None else bias.to(x.dtype)
        if self.layer.op == "linear":
            return functional.linear(x.flatten(1), weight, bias)[:, :, None, None]
        sums = functional.conv2d(x, weight.view(self.layer.weights.shape), bias, padding=self.layer.pad)
        sums = sums.contiguous(memory_format=torch.channels_last)
        return functional.max_pool2d(sums, 2) if self.pooled else sums


class FloatStage(Stage):
    """Batch normalisation has no gain here: it could turn negative, and then pooling first would be wrong."""

    mean: Tensor
    variance: Tensor

    def __init__(self, layer: Layer, pooled: bool) -> None:
        super().__init__(layer, pooled)
        nn.init.normal_(self.weight, std=0.01 if layer.wide else 0.05)
        self.register_buffer("mean", torch.zeros(len(self.bias)))
        self.register_buffer("variance", torch.ones(len(self.bias)))

    def forward(self, x: Tensor) -> Tensor:
        if self.layer.wide:
            return self.weighted_sum(x.float(), self.weight, self.bias)
        sums, gain = self.weighted_sum(x, self.weight), torch.ones_like(self.bias)
        return functional.batch_norm(sums, self.mean, self.variance, gain, self.bias, self.training).relu_()

    def folded(self) -> tuple[Tensor, Tensor]:
        """Weights and bias with the batch normalisation folded in."""
        gain = torch.ones_like(self.bias) if self.layer.wide else torch.rsqrt(self.variance + 1e-5)
        return self.weight.detach() * gain[:, None], self.bias.detach() - self.mean * gain


class Network(nn.Module):
    """A chain of stages from int8 frames to real-valued outputs."""

    weight_decay = 0.0

    def __init__(self, blueprint: Model, stage_type: type[Stage]) -> None:
        super().__init__()
        self.blueprint, self.rule, self.whole_sensor = blueprint, blueprint.rule, blueprint.whole_sensor
        layers = blueprint.graph.layers
        pooled = [following.pool == HALVING_POOL for following in layers[1:]] + [False]
        self.stages = [stage_type(*pair) for pair in zip(layers, pooled, strict=True) if pair[0].op != "pass"]
        for stage in self.stages:
            self.add_module(stage.layer.name, stage)

    def tracker_parts(self) -> tuple[FrameRecipe, Head]:
        return self.blueprint.tracker_parts()

    @property
    def device(self) -> torch.device:
        return self.stages[0].weight.device

    def prepare(self, frames: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(frames).to(self.device, dtype)

    def trace(self, x: Tensor) -> list[Tensor]:
        """Each stage's output, in its own units."""
        outputs = []
        for stage in self.stages:
            x = stage(x)
            outputs.append(x)
        return outputs

    def set_progress(self, progress: float) -> None:
        """Told how far training has come, from 0 to 1."""

    def new_state(self) -> np.ndarray:
        return np.zeros(self.blueprint.graph.state_size, np.float32)

    @torch.no_grad()
    def estimate(self, windows: Windows, state: np.ndarray | None = None) -> Estimates:
        self.eval()
        recipe, head = self.tracker_parts()
        head = replace(head, exponent=FLOAT_EXPONENT)
        outputs = (self(self.prepare(frames)).nan_to_num().cpu().numpy() for frames in recipe.batches(windows))
        return Estimates.join([head.decode(np.round(np.ldexp(real, -FLOAT_EXPONENT)), windows.roi) for real in outputs])


class FloatNetwork(Network):
    weight_decay = 0.1

    def __init__(self, blueprint: Model) -> None:
        super().__init__(blueprint, FloatStage)

    def trace(self, x: Tensor) -> list[Tensor]:
        return super().trace(x * INPUT_SCALE)

    def forward(self, x: Tensor) -> Tensor:
        return self.trace(x)[-1]
