"""The networks, as models whose weights are all zero. Training fills them in, and a target can judge them before."""

from dataclasses import dataclass
from typing import Any

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import HALVING_POOL
from eetdeploy.graph.model import Model
from eetdeploy.training.graph_builder import GraphBuilder

GRID_SIDE = 24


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


ARCHITECTURES = {"eetnet": _eetnet, "eetnet-nano": _eetnet_nano}
