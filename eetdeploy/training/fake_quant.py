"""Stage 4: a network that computes the integer model's numbers, and still has gradients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import log2
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eetdeploy.graph.layers import BIAS_STEP, Graph, Layer, weight_range
from eetdeploy.graph.model import Model
from eetdeploy.training.calibration import Scales, Statistics, choose_scales
from eetdeploy.training.networks import INPUT_SCALE, FloatNetwork, FloatStage, Network, Stage, Tensors

# Every stage's trainable weights start at this size, so that one learning rate suits all widths.
LATENT_RMS = 0.05
# Layers this narrow fade from float to integer weights, one after the other, and then stop learning: in so few
# weights, each flip would upset all the layers behind.
NARROW_BITS, FADE_UNTIL, SETTLE = 2, 0.5, 0.05
# Behind a narrow layer, the network has much to learn again. Otherwise it only needs a nudge.
NUDGING_RATE, RELEARNING_RATE = 0.0003, 0.001
# An output layer with fewer inputs has large weights, and one step of any of them, or of a bias, moves every position.
# They then stay as they were rounded, and the inner weights make up for it.
FEW_INPUTS = 64


class _RoundHalfUp(torch.autograd.Function):
    """2.5 becomes 3 and -2.5 becomes -2. The gradient passes straight through."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return (x + 0.5).floor_()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]


def fake_quantize(x: Tensor, lowest: int, highest: int) -> Tensor:
    """Clip and round. Clipping just short of the rounding boundary lets the outermost integers keep a gradient."""
    return _RoundHalfUp.apply(x.clamp(lowest - 0.49, highest + 0.49))


class QuantizedStage(Stage):
    """Works in integer units. `weight * weight_gain` is in steps of the weights, and likewise the bias."""

    weight_gain: Tensor
    bias_gain: Tensor
    right_shift: Tensor
    input_rest: Tensor  # per weight: 127 where its input is mirrored, else 0

    def __init__(self, layer: Layer, graph: Graph) -> None:
        super().__init__(layer, graph)
        for name in ("weight_gain", "bias_gain", "right_shift"):
            self.register_buffer(name, torch.zeros(()))
        self.register_buffer("input_rest", torch.zeros(self.weight.shape[1]))
        self.float_share = 0.0

    @torch.no_grad()
    def start_from(self, weight: Tensor, bias: Tensor, scales: Scales, mirrored_inputs: Tensor) -> None:
        self.weight_gain.fill_(weight.square().mean().sqrt().clamp(min=1e-6) / scales.weight / LATENT_RMS)
        self.bias_gain.fill_(1 / scales.bias)
        self.right_shift.fill_(scales.right_shift)
        self.input_rest.copy_(127 * mirrored_inputs)
        self.weight.copy_(weight / scales.weight / self.weight_gain)
        self.bias.copy_(bias)

    def integers(self) -> tuple[Tensor, Tensor]:
        """The bias has all 8 bits, whatever the width of the weights. It cancels the level of mirrored inputs."""
        weight = self._faded(self.weight * self.weight_gain, *weight_range(self.layer.bits))
        return weight, self._faded(self.bias * self.bias_gain - weight @ self.input_rest / BIAS_STEP, -128, 127)

    def _faded(self, x: Tensor, lowest: int, highest: int) -> Tensor:
        rounded = fake_quantize(x, lowest, highest)
        return rounded.lerp(x, self.float_share) if self.training and self.float_share else rounded

    def function(self) -> Callable[[Tensor], Tensor]:
        scale = torch.exp2(-self.right_shift)
        weight, bias = self.integers()
        weight, bias = weight * scale, bias * BIAS_STEP * scale
        if self.layer.wide:
            return lambda x: self.weighted_sum(x, weight, bias)
        return lambda x: _RoundHalfUp.apply(functional.hardtanh(self.weighted_sum(x, weight, bias), self.lowest, 127))

    def to_layer(self) -> Layer:
        weight, bias = (tensor.detach().cpu().numpy().astype(np.int8) for tensor in self.integers())
        return replace(
            self.layer,
            weight=weight.reshape(self.layer.weights.shape),
            bias=None if self.layer.bias is None else bias,
            shift=0 if self.layer.wide else 7 - int(self.right_shift),
        )


class QuantizedNetwork(Network):
    """The output's scale is fixed before training, so it cannot jump by a factor of two on the way.

    One-bit weights are -1 or 0, so a filter of mostly positive weights would be lost. Such a channel is mirrored:
    it computes 127 - y, with the clip at 127 in the role of the ReLU, and the next layer takes it with the other sign.
    """

    one = 127.0

    def __init__(
        self, blueprint: Model, parent: FloatNetwork, statistics: Sequence[Statistics], thresholds: Sequence[float]
    ) -> None:
        super().__init__(blueprint, QuantizedStage)
        self.to(parent.device)
        self.quantized = cast(list[QuantizedStage], self.stages)
        self.scales: dict[str, Scales] = {}
        self.mirrored: dict[str, Tensor] = {}
        # A pool hands on the scale and the mirrored channels of its input.
        self._pooled_from = {
            layer.name: layer.inputs[0] for layer in blueprint.graph.layers if layer.pool and layer.op == "pass"
        }
        for stage, source, seen, threshold in zip(self.quantized, parent.stages, statistics, thresholds, strict=True):
            self._start_stage(stage, *cast(FloatStage, source).folded(), seen, threshold)
        self.exponent = round(log2(self.scales[blueprint.graph.output.name].output))
        self.narrow = [stage for stage in self.quantized if stage.layer.bits <= NARROW_BITS]
        self.rate = RELEARNING_RATE if self.narrow else NUDGING_RATE
        if self.stages[-1].weight.shape[1] < FEW_INPUTS and not self.narrow:
            for stage in self.quantized:
                stage.bias.requires_grad_(False)
                stage.weight.requires_grad_(not stage.layer.wide)

    def _source_of(self, stage: Stage) -> str:
        return self._pooled_from.get(stage.layer.inputs[0], stage.layer.inputs[0])

    def _start_stage(self, stage: QuantizedStage, weight: Tensor, bias: Tensor, seen: Statistics, top: float) -> None:
        name, source = stage.layer.name, self._source_of(stage)
        inputs = self.mirrored.get(source, weight.new_zeros(1))
        inputs = inputs.repeat_interleave(weight.shape[1] // len(inputs))
        weight = weight * (1 - 2 * inputs)
        concerned = [each for each in self.stages if each is stage or self._source_of(each) == name]
        can_mirror = stage.layer.bits == 1 and stage.is_feature and all(s.layer.bias is not None for s in concerned)
        mirrored = ((weight * weight.abs()).sum(dim=1) > 0).float() * can_mirror
        weight, bias = weight * (1 - 2 * mirrored[:, None]), bias * (1 - 2 * mirrored)
        scales = choose_scales(stage, weight.cpu().numpy(), bias.cpu().numpy(), seen, top, self.scale_of(source))
        stage.start_from(weight, bias + mirrored * 128 * scales.output, scales, inputs)
        self.scales[name], self.mirrored[name] = scales, mirrored

    def scale_of(self, tensor: str) -> float:
        return self.scales[tensor].output if tensor in self.scales else INPUT_SCALE

    def blend(self, gate: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return b + _RoundHalfUp.apply((a - b) * (gate + (gate >= 64)) / 128)

    def set_progress(self, progress: float) -> None:
        for turn, stage in enumerate(self.narrow, 1):
            faded_at = FADE_UNTIL * turn / len(self.narrow)
            stage.float_share = max(0.0, 1 - progress / faded_at)
            learning = progress < faded_at + SETTLE or stage.layer.wide
            stage.weight.requires_grad_(learning)
            stage.bias.requires_grad_(learning and stage.layer.bias is not None)

    def output_of(self, tensors: Tensors) -> Tensor:
        return tensors[self.blueprint.graph.output.name] * 2.0**self.exponent

    def unmirrored_trace(self, x: Tensor) -> Tensors:
        """Each stage's integers, with the meaning that the float network's outputs have."""
        y = self.trace(x)
        return {name: torch.where(m.bool()[:, None, None], 127 - y[name], y[name]) for name, m in self.mirrored.items()}

    def to_model(self) -> Model:
        self.eval()
        trained = {stage.layer.name: stage.to_layer() for stage in self.quantized}
        graph, head = self.blueprint.graph, self.tracker_parts()[1]
        layers = tuple(trained.get(layer.name, layer) for layer in graph.layers)
        return replace(self.blueprint, graph=replace(graph, layers=layers), head=replace(head, exponent=self.exponent))
