"""Quantization-aware training around the loop: stages 1 to 3 before it, and the proof of equality after."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from eetdeploy.errors import CheckFailed
from eetdeploy.events.windows import Windows, spread_sample
from eetdeploy.graph.model import Model
from eetdeploy.graph.reference import run_graph
from eetdeploy.training.augment import Augmenter
from eetdeploy.training.calibration import Z_SCORE, Statistics, choose_threshold, collect_statistics
from eetdeploy.training.fake_quant import QuantizedNetwork
from eetdeploy.training.networks import FloatNetwork
from eetdeploy.training.sequences import Sequences, beginnings

log = logging.getLogger(__name__)

CALIBRATION_BATCHES = 8
CHECKED_WINDOWS = 128
STORED_BINS = 64


@dataclass(frozen=True, eq=False)
class Calibration:
    statistics: list[Statistics]
    thresholds: list[float]
    network: QuantizedNetwork


def calibrate(parent: FloatNetwork, blueprint: Model, examples: Augmenter | Sequences, seed: int) -> Calibration:
    batches = list(islice(examples.epoch(np.random.default_rng(seed)), CALIBRATION_BATCHES))
    statistics, windows = collect_statistics(parent, batches), sum(len(batch.frames) for batch in batches)
    largest = _listing(parent, [seen.largest for seen in statistics])
    log.info(f"Stage 1, activation statistics of {windows} windows; largest values: {largest}")
    thresholds = [choose_threshold(seen) for seen in statistics]
    log.info(f"Stage 2, thresholds without outliers beyond z = {Z_SCORE:g}: {_listing(parent, thresholds[:-1])}")
    network = QuantizedNetwork(blueprint, parent, statistics, thresholds)
    log.info(
        f"Stage 3, scales of one output step: {_listing(parent, [each.output for each in network.scales.values()])}"
    )
    return Calibration(statistics, thresholds, network)


@torch.no_grad()
def export_model(network: QuantizedNetwork, recordings: Sequence[Windows]) -> Model:
    """The integer model, once the reference has given the fake-quantized network's integers on these windows."""
    model, frames = network.to_model(), _sample_frames(network, recordings)
    # Sums in 64 bits on the CPU, where none is rounded. Weights stay in 32, or one on a boundary would change.
    exact = deepcopy(network).cpu()
    found = exact.trace(exact.prepare(frames, torch.float64))[model.graph.output.name]
    if not np.array_equal(found.numpy(), run_graph(model.graph, frames)):
        raise CheckFailed("the fake-quantized network and the integer reference differ; please report this run")
    log.info(f"The fake-quantized network and the integer reference agree on {len(frames)} windows")
    return model


@torch.no_grad()
def describe_layers(
    calibration: Calibration, parent: FloatNetwork, recordings: Sequence[Windows]
) -> list[dict[str, Any]]:
    """Per layer: width, scales, the share of outputs at 127, and the distance from the float network's outputs."""
    network = calibration.network
    x = network.prepare(_sample_frames(network, recordings))
    records = []
    floats = parent.trace(x)
    for index, (name, integers) in enumerate(network.unmirrored_trace(x).items()):
        layer, scales, seen = network.quantized[index].to_layer(), network.scales[name], calibration.statistics[index]
        reals, free_scale = floats[name], not (layer.wide or network.stages[index].bounded)
        records.append(
            {
                "name": layer.name,
                "bits": layer.bits,
                "weight_scale": scales.weight,
                "output_scale": scales.output,
                "shift": layer.shift,
                "threshold": calibration.thresholds[index] if free_scale else None,
                "saturation": None if layer.wide else (integers == 127).float().mean().item(),
                "relative_error": ((integers * scales.output - reals).norm() / reals.norm().clamp(min=1e-9)).item(),
                "largest": seen.largest,
                "histogram": seen.counts.reshape(STORED_BINS, -1).sum(axis=1).astype(int).tolist(),
            }
        )
    return records


def _sample_frames(network: QuantizedNetwork, recordings: Sequence[Windows]) -> np.ndarray:
    recipe, _ = network.tracker_parts()
    if network.blueprint.graph.states:
        sample = beginnings(recordings, CHECKED_WINDOWS)
    else:
        sample = spread_sample(list(recordings), CHECKED_WINDOWS)
    return np.concatenate([frames for windows in sample for frames in recipe.batches(windows)])


def _listing(network: FloatNetwork, values: Sequence[float]) -> str:
    return ", ".join(f"{stage.layer.name} {value:.3g}" for stage, value in zip(network.stages, values, strict=False))
