"""AISSM as an integer graph, and the simpler networks that it is compared with.

Gates and the recurrent candidate are clipped where the paper's are squashed, since every layer clips anyway.
"""

from collections.abc import Callable
from dataclasses import dataclass

from eetdeploy.events.frames import FrameRecipe
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import HALVING_POOL, INPUT
from eetdeploy.graph.model import Model
from eetdeploy.training.graph_builder import GraphBuilder

CONFIDENCE = "confidence"


@dataclass(frozen=True)
class Size:
    recipe: FrameRecipe
    encode: Callable[[GraphBuilder], str]
    rate: Callable[[GraphBuilder, str], str]
    groups: int
    classes: int
    recurrent: int
    hidden: int


def _encode_full(net: GraphBuilder) -> str:
    for number, channels in enumerate((32, 64, 64, 64, 64), 1):
        net.conv(f"conv{number}", channels, pad=1, pool=HALVING_POOL if number > 1 else None)
    net.add("pool", "pass", pool=HALVING_POOL)
    return net.linear("embedding", 64)


def _rate_full(net: GraphBuilder, embedding: str) -> str:
    """The paper's confidence network has parameters of its own, from the frame on."""
    net.conv("rating1", 4, reads=INPUT, pad=1)
    for number in (2, 3, 4):
        net.conv(f"rating{number}", 8, pad=1, pool=HALVING_POOL)
    net.add("rating_pool", "pass", pool=HALVING_POOL)
    return net.linear("rating", 16)


def _encode_nano(net: GraphBuilder) -> str:
    net.conv("squeeze", 8, kernel=1)
    net.conv("conv1", 12, pad=1)
    net.conv("conv2", 16, pad=1, pool=HALVING_POOL)
    net.conv("conv3", 16, pad=1)
    net.conv("conv4", 16, pad=1)
    net.add("pool", "pass", pool=HALVING_POOL)
    return net.linear("embedding", 64)


def _rate_nano(net: GraphBuilder, embedding: str) -> str:
    return embedding


SIZES = {
    "aissm": Size(FrameRecipe(160, 120, "polarity", 127, binary=True), _encode_full, _rate_full, 32, 16, 128, 64),
    "aissm-nano": Size(FrameRecipe(80, 64, "polarity", 127, 4, binary=True), _encode_nano, _rate_nano, 16, 8, 48, 32),
}


def aissm(arch: str, variant: str = "full") -> Model:
    size = SIZES[arch]
    net = GraphBuilder(size.recipe.shape)
    embedding = size.encode(net)
    net.linear("posterior_scores", size.groups * size.classes, embedding, activation=None)
    posterior = net.add("posterior", "onehot", classes=size.classes)
    confidence = net.linear(CONFIDENCE, 1, size.rate(net, embedding))
    _recur(net, net.state("last_belief", "belief", size.groups * size.classes), size.recurrent)
    net.linear("prior_scores", size.groups * size.classes, activation=None)
    prior = net.add("prior", "onehot", classes=size.classes)
    net.add("belief", "blend", confidence, posterior, prior)
    hidden = net.linear("hidden", size.hidden)
    net.add("summary", "concat", hidden, confidence)
    net.linear("output", 3, wide=True)
    return Model(arch, net.graph, size.recipe, Head("rated"))


def _recur(net: GraphBuilder, news: str, units: int) -> str:
    """A gated recurrent unit without a reset gate. With the update gate at 0 it holds its value exactly."""
    memory = net.state("last_memory", "memory", units)
    both = net.add("context", "concat", memory, news)
    update = net.linear("update", units, both)
    candidate = net.linear("candidate", units, both, activation=None)
    return net.add("memory", "blend", update, candidate, memory)
