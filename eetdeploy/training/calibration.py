"""The first three stages of quantization-aware training: statistics, thresholds and scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2

import numpy as np
import torch

from eetdeploy.graph.layers import BIAS_STEP, MAX_SHIFT, Layer, weight_range
from eetdeploy.training.augment import Batch
from eetdeploy.training.networks import INPUT_SCALE, FloatNetwork, Stage
from eetdeploy.training.sequences import SequenceBatch

BINS = 512
Z_SCORE = 8.0


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of one stage: its input, per channel, and a histogram of its outputs other than zero."""

    input_mean: np.ndarray
    input_variance: np.ndarray
    counts: np.ndarray
    largest: float

    @property
    def centres(self) -> np.ndarray:
        return (np.arange(BINS) + 0.5) * self.largest / BINS


@dataclass(frozen=True)
class Scales:
    """The real value of one integer step of a stage's input, weights and output."""

    input: float
    weight: float
    right_shift: int  # 0 for a 32-bit output

    @property
    def bias(self) -> float:
        return self.input * self.weight * BIAS_STEP

    @property
    def output(self) -> float:
        return self.input * self.weight * 2.0**self.right_shift


@torch.no_grad()
def collect_statistics(network: FloatNetwork, batches: Sequence[Batch]) -> list[Statistics]:
    """Stage 1: run the float network on training frames."""
    network.eval()
    states = [network.prepare(batch.states) if isinstance(batch, SequenceBatch) else None for batch in batches]
    traces = [network.trace(network.prepare(batch.frames), state) for batch, state in zip(batches, states, strict=True)]
    statistics = []
    for layer in (stage.layer for stage in network.stages):
        x, y = (torch.cat([trace[name] for trace in traces]) for name in (layer.inputs[0], layer.name))
        variance, mean = torch.var_mean(x, dim=(0, 2, 3))
        largest = max(y.abs().max().item(), 1e-6)
        counts = torch.histc(y[y != 0].abs().cpu(), BINS, 0, largest)
        statistics.append(Statistics(mean.cpu().numpy(), variance.cpu().numpy(), counts.numpy(), largest))
    return statistics


def choose_threshold(statistics: Statistics) -> float:
    """Stage 2: drop outliers by z-score, then take the clipping level with the least squared error at 7 bits."""
    values, counts = statistics.centres, statistics.counts + 1e-9
    mean = np.average(values, weights=counts)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
    kept = values <= mean + Z_SCORE * deviation
    values, counts = values[kept], counts[kept]
    candidates = values[-1] * 2 ** -np.linspace(0, 4, 33)
    costs = [counts @ (np.maximum(values - level, 0) ** 2 + (level / 127) ** 2 / 12) for level in candidates]
    return float(candidates[np.argmin(costs)])


def choose_scales(
    stage: Stage, weight: np.ndarray, bias: np.ndarray, statistics: Statistics, threshold: float, input_scale: float
) -> Scales:
    """Stage 3: the weight step with the least output error, and the shift that maps the threshold to about 127.

    Only the shift has to be a power of two. A ReLU lets any positive factor pass to the next layer, so the weight
    step is free, except in the last layer, whose outputs the head reads as multiples of a power of two, and in a
    bounded one, whose scale is fixed.
    """
    layer = stage.layer
    full_range = max(float(np.abs(weight).max()), 1e-6) / 2 ** (layer.bits - 1)
    steps = full_range * 2 ** np.linspace(-4, 4, 129)
    if layer.wide:
        steps = 2.0 ** np.unique(np.clip(np.round(np.log2(steps * input_scale)), -30, 0)) / input_scale
    if stage.bounded:
        shifts = np.clip(np.round(np.log2(INPUT_SCALE / input_scale / steps)), 7 - MAX_SHIFT, 7 + MAX_SHIFT)
        steps = INPUT_SCALE / input_scale / 2.0 ** np.unique(shifts)
    costs = [_output_error(layer, weight, bias, statistics, Scales(input_scale, step, 0)) for step in steps]
    step = float(steps[np.argmin(costs)])
    if layer.wide:
        return Scales(input_scale, step, 0)
    if stage.bounded:
        return Scales(input_scale, step, round(log2(INPUT_SCALE / input_scale / step)))
    right_shift = ceil(log2(threshold / 127 / (input_scale * step)) - 0.25)
    return Scales(input_scale, step, int(np.clip(right_shift, 7 - MAX_SHIFT, 7 + MAX_SHIFT)))


def _output_error(layer: Layer, weight: np.ndarray, bias: np.ndarray, statistics: Statistics, scales: Scales) -> float:
    """Rounding and clipping of the weights, taken as independent, plus what the 8-bit bias cannot hold."""
    taps = weight.shape[1] // len(statistics.input_mean)
    lost = weight - np.clip(np.round(weight / scales.weight), *weight_range(layer.bits)) * scales.weight
    power = np.repeat(statistics.input_variance + statistics.input_mean**2, taps)
    bias_lost = bias - np.clip(bias, -128 * scales.bias, 127 * scales.bias)
    return float((lost**2 @ power).sum() + (bias_lost**2).sum())
