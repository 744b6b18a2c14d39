"""Finds the float network that `--init` means."""

import zlib
from dataclasses import dataclass
from pathlib import Path

from eetdeploy.errors import InputError
from eetdeploy.graph.model_file import SHIPPED, shipped_models
from eetdeploy.graph.tensor_file import SUFFIX
from eetdeploy.training.architectures import Design
from eetdeploy.workflows.run import Run

WAY_OUT = "give a shipped model's name, a run's folder, or a model inside a run"


@dataclass(frozen=True)
class Parent:
    path: Path
    design: Design
    checksum: str


def find_parent(choice: str) -> Parent:
    """An integer model stands for the float network that it was made from."""
    from eetdeploy.training.checkpoints import read_design

    path = _float_path(choice)
    return Parent(path, read_design(path), f"{zlib.crc32(path.read_bytes()):08x}")


def _float_path(choice: str) -> Path:
    path = Path(choice)
    if choice in shipped_models() and not path.exists():
        # The EETnets of all widths share one.
        return SHIPPED / "float" / f"{'eetnet' if choice.startswith('eetnet-r') else choice}{SUFFIX}"
    if not path.exists():
        raise InputError(f"--init {choice}: no such model; {WAY_OUT}. Shipped are {', '.join(shipped_models())}")
    if path.is_file() and path.name == Run(path).float_path.name:
        return path
    run = Run.open(path if path.is_dir() else path.absolute().parent.parent)
    if run.float_history is None or not (path.is_dir() or any(path.samefile(run.model_path(b)) for b in run.models)):
        raise InputError(f"--init {choice} has no float network to go on from; {WAY_OUT}")
    return run.float_path
