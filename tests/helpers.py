import os
from pathlib import Path

import numpy as np
from network_generator import with_random_weights

from eetdeploy.devices.comparison import noise_cases, window_cases
from eetdeploy.devices.verify import verify_firmware
from eetdeploy.graph.layers import INPUT, Graph, Layer
from eetdeploy.graph.model import Model
from eetdeploy.hardware.project import Project
from eetdeploy.training.architectures import Design
from eetdeploy.training.bits import with_widths
from eetdeploy.workflows.export import Choices, prepare_export

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("EETDEPLOY_SHARED", ROOT.parent / "shared")).absolute()
# Multiplies the number of random streams, kills and damaged inputs, for a longer search.
ROUNDS = int(os.environ.get("EETDEPLOY_ROUNDS", 1))


def conv(name, source, inputs, outputs, kernel=3, bias=True, **fields):
    """A blank layer. `source` is a tensor's name, or several."""
    sources = (source,) if isinstance(source, str) else source
    weight = np.zeros((outputs, inputs, kernel, kernel), np.int8)
    return Layer(name, "conv", sources, weight, np.zeros(outputs, np.int8) if bias else None, **fields)


def linear(name, source, inputs, outputs, bias=True, **fields):
    weight = np.zeros((outputs, inputs), np.int8)
    return Layer(name, "linear", (source,), weight, np.zeros(outputs, np.int8) if bias else None, **fields)


def network(input_shape, *layers, seed=0):
    return with_random_weights(Model("test", Graph(input_shape, layers)), seed)


def single(input_shape, **fields):
    """A model of one layer, exactly as given."""
    return Model("test", Graph(input_shape, (Layer("only", inputs=(INPUT,), **fields),)))


def untrained(bits="8", **design):
    return with_random_weights(with_widths(Design.choose(**design).blueprint(), bits), 0)


def export(model, folder, target, **choices):
    prepare_export(model, Choices(target, **choices)).write(folder)
    return Project.open(folder)


def run_firmware(project, recordings=None, **options):
    cases = (
        noise_cases(project.model, 4 if project.model.graph.states else 2)
        if recordings is None
        else window_cases(project.model, recordings)
    )
    return verify_firmware(project, cases, **options)


def assert_exact(project, recordings=None, **options):
    verdict = run_firmware(project, recordings, **options)
    assert verdict.problems == []
    assert verdict.windows > 0
    assert verdict.mismatches == 0
    return verdict


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def snapshot(folder):
    return {path: path.read_bytes() for path in sorted(Path(folder).rglob("*")) if path.is_file()}


POWER_UP = [
    (0x4000580C, 0xF),
    (0x40005804, 0xF),
    (0x40005800, 0xF),
    (0x40005808, 0),
    (0x4000580C, 0),
    (0x40000018, 4 << 14),
    (0x40000024, 0),
]
