"""The networks, as models whose weights are all zero. Training fills them in, and a target can judge them before."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import HALVING_POOL, INPUT, Graph, Layer
from eetdeploy.graph.model import Model

GRID_SIDE = 24
# The MAX78000 has no room for the biases of a wider layer.
MAX_BIASES = 512


@dataclass(frozen=True)
class Design:
    """Which network. `hidden` and `input` are the knobs of the EETnet paper's study."""

    arch: str = "eetnet"
    head: str = "regression"
    hidden: int = 64
    input: str = "drop"

    @staticmethod
    def choose(arch: str = "eetnet", **options: Any) -> "Design":
        if arch == "eetnet":
            return Design(arch, **options)
        design = Design(arch, head="heatmap")
        for name, value in options.items():
            if value != getattr(design, name):
                raise InputError(f"--{name} {value} is an option of --arch eetnet, not of {arch}; leave it out")
        return design

    def __str__(self) -> str:
        if self.arch != "eetnet":
            return self.arch
        return f"eetnet, {self.head} head, {self.hidden} hidden, {'folded' if self.input == 'fold' else 'halved'} input"

    @property
    def suffix(self) -> str:
        """What sets this network apart from the paper's final one, for use in names."""
        return (f"-h{self.hidden}" if self.hidden != Design.hidden else "") + ("-fold" if self.input == "fold" else "")

    def model_name(self, bits: str) -> str:
        """As in the paper: eetnet-r8 is the regression head at 8 bits, eetnet-c4 the grid at 4."""
        label = "w" + bits.replace(",", "") if "," in bits else bits
        if self.arch != "eetnet":
            return self.arch if bits == "8" else f"{self.arch}-{label}"
        return f"eetnet-{'r' if self.head == 'regression' else 'c'}{label}{self.suffix}"

    def blueprint(self) -> Model:
        return ARCHITECTURES[self.arch](self)


class _Chain:
    """Builds a graph in which each layer reads the one before."""

    def __init__(self, recipe: FrameRecipe) -> None:
        self.graph = Graph(recipe.shape, ())

    def add(self, name: str, op: str, outputs: int = 0, kernel: int = 3, **fields: Any) -> None:
        source = self.graph.output.name if self.graph.layers else INPUT
        layer = Layer(name, op, (source,), **fields)
        if op != "pass":
            shape = layer.pooled_shape(self.graph.shapes[source])
            per_output = (shape[0], kernel, kernel) if op == "conv" else (prod(shape),)
            layer = replace(
                layer,
                weight=np.zeros((outputs, *per_output), np.int8),
                bias=np.zeros(outputs, np.int8) if outputs <= MAX_BIASES else None,
                activation=None if layer.wide else "relu",
            )
        self.graph = Graph(self.graph.input_shape, (*self.graph.layers, layer))


def _eetnet(design: Design) -> Model:
    fold = 2 if design.input == "fold" else 1
    # One step of a bias is worth 128 / gain events, so a high gain gives a 1-bit first layer a usable bias.
    recipe = FrameRecipe(78 * fold, 45 * fold, "signed", gain=64, fold=fold)
    head = Head("grid", columns=GRID_SIDE, rows=GRID_SIDE) if design.head == "grid" else Head("regression")
    chain = _Chain(recipe)
    for number, channels in enumerate((8, 16, 32, 32, 64, 64), 1):
        chain.add(f"conv{number}", "conv", channels, pool=HALVING_POOL if number in (3, 5) else None)
    chain.add("pool", "pass", pool=HALVING_POOL)
    chain.add("hidden", "linear", design.hidden)
    chain.add("output", "linear", head.input_shape[0], wide=True)
    return Model(design.arch, chain.graph, recipe, head)


def _eetnet_nano(design: Design) -> Model:
    """The accelerator pays for pixels, not for input channels. So a fine frame is folded, and squeezed by a 1x1."""
    recipe = FrameRecipe(80, 48, "polarity", gain=64, fold=4)
    chain = _Chain(recipe)
    chain.add("squeeze", "conv", 8, kernel=1)
    chain.add("conv1", "conv", 8, pad=1)
    chain.add("conv2", "conv", 16, pad=1, pool=HALVING_POOL)
    chain.add("conv3", "conv", 16, pad=1)
    chain.add("conv4", "conv", 16, pad=1)
    chain.add("output", "conv", 3, kernel=1, wide=True)
    _, rows, columns = chain.graph.output_shape
    return Model(design.arch, chain.graph, recipe, Head("heatmap", columns=columns, rows=rows))


ARCHITECTURES = {"eetnet": _eetnet, "eetnet-nano": _eetnet_nano}
