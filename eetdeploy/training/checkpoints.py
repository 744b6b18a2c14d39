"""Float networks and unfinished training on disk."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from eetdeploy.events.windows import WindowRule
from eetdeploy.graph.tensor_file import TensorFormat, Tensors
from eetdeploy.training.architectures import Design
from eetdeploy.training.networks import FloatNetwork

FLOAT_FORMAT = TensorFormat("eetdeploy-float", 1, "train it again with `eetdeploy train --overwrite`")
CHECKPOINT_FORMAT = TensorFormat("eetdeploy-checkpoint", 1, "delete it to start this training afresh")


def to_arrays(state: dict[str, Tensor], prefix: str = "") -> Tensors:
    return {prefix + name: tensor.detach().cpu().numpy().copy() for name, tensor in state.items()}


def from_arrays(arrays: Tensors, prefix: str = "") -> dict[str, Tensor]:
    return {name.removeprefix(prefix): torch.tensor(array) for name, array in arrays.items() if name.startswith(prefix)}


def optimizer_arrays(optimizer: torch.optim.Optimizer, prefix: str) -> Tensors:
    states = optimizer.state_dict()["state"].items()
    return to_arrays({f"{index}.{key}": value for index, state in states for key, value in state.items()}, prefix)


def restore_optimizer(optimizer: torch.optim.Optimizer, arrays: Tensors, prefix: str) -> None:
    states: dict[int, dict[str, Any]] = {}
    for name, tensor in from_arrays(arrays, prefix).items():
        index, key = name.split(".")
        states.setdefault(int(index), {})[key] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def save_float(path: Path, design: Design, network: FloatNetwork) -> None:
    header = {"design": asdict(design), "rule": asdict(network.rule), "whole_sensor": network.whole_sensor}
    FLOAT_FORMAT.write(path, header, to_arrays(network.state_dict()))


def read_design(path: Path) -> Design:
    with FLOAT_FORMAT.read(path) as (header, _):
        return Design.choose(**header["design"])


def load_float(path: Path) -> FloatNetwork:
    with FLOAT_FORMAT.read(path) as (header, arrays):
        network = FloatNetwork(Design.choose(**header["design"]).blueprint())
        network.rule = WindowRule(**header["rule"])
        network.whole_sensor = header.get("whole_sensor") is True
        network.load_state_dict(from_arrays(arrays))
    return network.eval()
