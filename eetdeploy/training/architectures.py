"""The networks, as models whose weights are all zero. Training fills them in, and a target can judge them before."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import HALVING_POOL
from eetdeploy.graph.model import Model
from eetdeploy.training.aissm import aissm
from eetdeploy.training.graph_builder import GraphBuilder

GRID_SIDE = 24
MAX_HIDDEN = 4096


@dataclass(frozen=True)
class Design:
    """Which network. `hidden` and `input` are the knobs of the EETnet paper's study, and `variant` of AISSM's."""

    arch: str = "eetnet"
    head: str = "regression"
    hidden: int = 64
    input: str = "drop"
    variant: str = "full"

    def __post_init__(self) -> None:
        if not (type(self.hidden) is int and 1 <= self.hidden <= MAX_HIDDEN):
            raise InputError(f"a network has 1 to {MAX_HIDDEN} hidden units, not {self.hidden!r}")

    @staticmethod
    def choose(arch: str = "eetnet", **options: Any) -> "Design":
        design = Design(arch, ARCHITECTURES[arch].head)
        for name, value in options.items():
            if name not in ARCHITECTURES[arch].knobs and value != getattr(design, name):
                raise InputError(f"--{name} {value} is no option of --arch {arch}; leave it out")
        return replace(design, **options)

    @property
    def architecture(self) -> "Architecture":
        return ARCHITECTURES[self.arch]

    def __str__(self) -> str:
        if self.arch != "eetnet":
            return self.arch + self.suffix
        return f"eetnet, {self.head} head, {self.hidden} hidden, {'folded' if self.input == 'fold' else 'halved'} input"

    @property
    def suffix(self) -> str:
        """What sets this network apart from the paper's final one, for use in names."""
        marks = {"hidden": f"-h{self.hidden}", "input": f"-{self.input}", "variant": f"-{self.variant}"}
        return "".join(mark for knob, mark in marks.items() if getattr(self, knob) != getattr(Design, knob))

    def model_name(self, bits: str) -> str:
        """As in the paper: eetnet-r8 is the regression head at 8 bits, eetnet-c4 the grid at 4."""
        label = "w" + bits.replace(",", "") if "," in bits else bits
        if self.arch != "eetnet":
            return str(self) if bits == "8" else f"{self}-{label}"
        return f"eetnet-{'r' if self.head == 'regression' else 'c'}{label}{self.suffix}"

    def blueprint(self) -> Model:
        return self.architecture.build(self)


@dataclass(frozen=True)
class Architecture:
    """By default, a training sees about so many windows, and a small data set at most so many times."""

    build: Callable[[Design], Model]
    head: str
    float_budget: tuple[int, int]
    qat_budget: tuple[int, int]
    knobs: tuple[str, ...] = ()
    learns_sequences: bool = False
    samples_classes: bool = False


def _eetnet(design: Design) -> Model:
    fold = 2 if design.input == "fold" else 1
    # One step of a bias is worth 128 / gain events, so a high gain gives a 1-bit first layer a usable bias.
    recipe = FrameRecipe(78 * fold, 45 * fold, "signed", gain=64, fold=fold)
    head = Head("grid", columns=GRID_SIDE, rows=GRID_SIDE) if design.head == "grid" else Head("regression")
    net = GraphBuilder(recipe.shape)
    for number, channels in enumerate((8, 16, 32, 32, 64, 64), 1):
        net.conv(f"conv{number}", channels, pool=HALVING_POOL if number in (3, 5) else None)
    net.add("pool", "pass", pool=HALVING_POOL)
    net.linear("hidden", design.hidden)
    net.linear("output", head.input_shape[0], wide=True)
    return Model(design.arch, net.graph, recipe, head)


def _eetnet_nano(design: Design) -> Model:
    """The accelerator pays for pixels, not for input channels. So a fine frame is folded, and squeezed by a 1x1."""
    recipe = FrameRecipe(80, 48, "polarity", gain=64, fold=4)
    net = GraphBuilder(recipe.shape)
    net.conv("squeeze", 8, kernel=1)
    net.conv("conv1", 8, pad=1)
    net.conv("conv2", 16, pad=1, pool=HALVING_POOL)
    net.conv("conv3", 16, pad=1)
    net.conv("conv4", 16, pad=1)
    net.conv("output", 3, kernel=1, wide=True)
    _, rows, columns = net.graph.output_shape
    return Model(design.arch, net.graph, recipe, Head("heatmap", columns=columns, rows=rows))


def _aissm(design: Design) -> Model:
    return aissm(design.arch, design.variant)


ARCHITECTURES = {
    "eetnet": Architecture(_eetnet, "regression", (180_000, 30), (70_000, 12), ("head", "hidden", "input")),
    "eetnet-nano": Architecture(_eetnet_nano, "heatmap", (1_400_000, 60), (230_000, 10)),
    "aissm": Architecture(
        _aissm, "rated", (300_000, 10), (60_000, 2), ("variant",), learns_sequences=True, samples_classes=True
    ),
    "aissm-nano": Architecture(_aissm, "rated", (3_000_000, 30), (500_000, 4), ("variant",), learns_sequences=True),
}
