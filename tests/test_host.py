"""The portable form of the C code, on the host, under the address and undefined-behaviour sanitizers."""

import subprocess
from dataclasses import astuple, replace

import numpy as np
import pytest
from helpers import ROOT, conv, export, linear, network, untrained
from network_generator import random_model, with_random_weights

from eetdeploy.devices.comparison import noise_cases
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.roi import Roi
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import HALVING_POOL, INPUT, Graph
from eetdeploy.graph.model import Model
from eetdeploy.graph.reference import run_graph
from eetdeploy.hardware.tensors import firmware_order

FLAGS = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run_on_host(model, kernels, folder, numbers):
    export(model, folder, "stm32u5", kernels=kernels)
    sources = [*folder.glob("tracker/*.c"), ROOT / "tests/host_driver.c"]
    subprocess.run(["cc", *FLAGS, f"-I{folder}/tracker", *sources, "-o", folder / "host"], check=True)
    text = " ".join(map(str, numbers))
    done = subprocess.run(
        [folder / "host"], input=text, capture_output=True, text=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [[int(value) for value in line.split()] for line in done.stdout.splitlines()]


def assert_network_exact(model, kernels, folder):
    frames = np.stack([case.frame for case in noise_cases(model, 4)])
    found = run_on_host(model, kernels, folder, np.concatenate([firmware_order(frame) for frame in frames]))
    assert found == [firmware_order(outputs).tolist() for outputs in run_graph(model.graph, frames)]


@pytest.mark.parametrize("seed", range(300, 308))
def test_random_networks(tmp_path, seed):
    assert_network_exact(random_model(seed), ("fast", "small")[seed % 2], tmp_path)


@pytest.mark.parametrize("kernels", ["fast", "small"])
@pytest.mark.parametrize("pad", [0, 1, 2])
def test_winograd_with_odd_sides_pools_and_resting_tiles(tmp_path, kernels, pad):
    model = network(
        (1, 23, 30),
        conv("a", INPUT, 1, 4, activation="relu"),
        conv("b", "a", 4, 12, pad=pad, bits=2, activation="relu"),
        conv("c", "b", 12, 8, pad=pad, bits=1, pool=HALVING_POOL),
        conv("d", "c", 8, 6, pad=pad, bits=4, activation="abs"),
    )
    assert_network_exact(model, kernels, tmp_path)


def small_tracker(recipe, head, exponent=None):
    channels, rows, columns = recipe.shape
    if head.kind == "heatmap":
        layer = conv("out", INPUT, channels, 3, 1, wide=True)
    else:
        layer = linear("out", INPUT, channels * rows * columns, head.input_shape[0], wide=True)
    model = with_random_weights(Model("test", Graph(recipe.shape, (layer,)), recipe, head), 0)
    return model if exponent is None else replace(model, head=replace(head, exponent=exponent))


TRACKERS = {
    "signed": lambda: small_tracker(FrameRecipe(13, 7, gain=3), Head("regression")),
    "saturating head": lambda: small_tracker(FrameRecipe(5, 3, "polarity", gain=127), Head("regression"), exponent=0),
    "binary": lambda: small_tracker(FrameRecipe(9, 6, fold=3, binary=True), Head("grid", columns=7, rows=5)),
    "sharp grid": lambda: small_tracker(
        FrameRecipe(8, 4, "polarity", gain=1), Head("grid", columns=3, rows=9), exponent=0
    ),
    "heat map": lambda: small_tracker(FrameRecipe(14, 10, "polarity", 20, 2), Head("heatmap", columns=7, rows=5)),
    "eetnet": lambda: untrained("1248"),
}


@pytest.mark.parametrize("name", TRACKERS)
def test_frames_and_heads_with_any_roi_and_floods_of_events(tmp_path, name):
    model, rng = TRACKERS[name](), np.random.default_rng(0)
    numbers, expected = [], []
    for count in [0, 1, 3000] if name == "eetnet" else [0, 1, 3000, *rng.integers(400, size=40)]:
        roi = Roi(*rng.integers(0, 8000, 2).tolist(), *rng.choice([1, 2, 90, 157, 1000, 2048], 2).tolist())
        near = roi.corner + roi.size * rng.uniform(-0.1, 1.1, (count, 2)) ** rng.choice([1, 9])
        events = np.column_stack([np.clip(near + 0.5, 0, 65535), rng.integers(2, size=count)]).astype(np.uint16)
        outputs = run_graph(model.graph, model.recipe.frame(*events.T, roi)[None])
        found = model.head.decode(outputs, roi)
        numbers += [*astuple(roi), count, *events.ravel()]
        expected.append([*found.fixed[0], found.visible[0], found.confidence[0], *firmware_order(outputs[0])])
    assert run_on_host(model, "small", tmp_path, numbers) == expected
