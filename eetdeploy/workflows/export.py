"""Writes a model as a project for a target."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from eetdeploy.errors import InputError
from eetdeploy.graph.model import Model
from eetdeploy.hardware.boards import Board, load_board
from eetdeploy.hardware.chips import chips
from eetdeploy.hardware.project import DEFAULT_PREFIX, Project
from eetdeploy.hardware.project_writer import write_project
from eetdeploy.targets.firmware import Footprint, capacity, check_fit, footprint, project_files
from eetdeploy.targets.library import Network, tracker_files
from eetdeploy.targets.prefix import check_prefix, with_prefix, with_private_driver

if TYPE_CHECKING:
    from eetdeploy.targets.max78000.plan import Plan


@dataclass(frozen=True)
class Choices:
    """Those left at None take the target's default."""

    target: str | None = None
    board: str | None = None
    kernels: str | None = None
    prefix: str | None = None
    checkpoint: bool = False
    library: bool = False


@dataclass(frozen=True)
class Alternative:
    needs: Footprint
    instructions: int


@dataclass(frozen=True, eq=False)
class Export:
    """A project in memory. `plan` is set for the MAX78000, and `alternatives`, by kernel set, for a Cortex-M."""

    model: Model
    target: str
    files: dict[str, bytes]
    board: Board | None = None
    network: Network | None = None
    plan: "Plan | None" = None
    kernels: str | None = None
    alternatives: dict[str, Alternative] = field(default_factory=dict)
    prefix: str = DEFAULT_PREFIX
    library: bool = False

    @property
    def needs(self) -> Footprint | None:
        return footprint(self.model, self.network.arena_bytes, self.network.flash_bytes) if self.network else None

    def write(self, folder: Path, overwrite: bool = False) -> None:
        probes = tuple(self.network.probes) if self.network else ()
        write_project(Project(folder, self.model, self.board, probes, self.prefix, self.library), self.files, overwrite)


def prepare_export(model: Model, choices: Choices) -> Export:
    """Everything that can be refused is refused here, before a file is written."""
    board = load_board(choices.board) if choices.board else None
    target = choices.target or (board and board.target)
    if not target:
        raise InputError(f"export needs --target or --board; the targets are {', '.join(chips())} and onnx")
    if board and board.target != target:
        raise InputError(f"--board {choices.board} is for {board.target}, not for --target {target}; leave one out")
    accelerated = target != "onnx" and chips()[target].has_accelerator
    unsuited = {
        "--kernels": choices.kernels and (accelerated or target == "onnx"),
        "--checkpoint": choices.checkpoint and not accelerated,
        "--prefix": choices.prefix is not None and target == "onnx",
        "--library": choices.library and target == "onnx",
    }
    for option in filter(unsuited.get, unsuited):
        raise InputError(f"{option} has no meaning for --target {target}; leave it out")
    if choices.checkpoint and choices.library:
        raise InputError("--checkpoint goes with the network.yaml of a whole project; leave out --library")
    if target == "onnx":
        from eetdeploy.targets.onnx import onnx_files

        return Export(model, target, onnx_files(model))
    board = board or load_board(chips()[target].default_board)
    prefix = DEFAULT_PREFIX if choices.prefix is None else choices.prefix
    check_prefix(prefix)
    if accelerated:
        export = _for_accelerator(model, board, choices.checkpoint)
    else:
        export = _for_cortex_m(model, board, choices.kernels or "cmsis-nn")
    assert export.network is not None
    check_fit(model, board, export.network)
    if choices.library:
        files = with_private_driver(tracker_files(model, export.network, as_library=True))
    else:
        files = project_files(model, board, export.network)
    return replace(export, files=with_prefix(files, prefix) | export.files, prefix=prefix, library=choices.library)


def _for_accelerator(model: Model, board: Board, checkpoint: bool) -> Export:
    from eetdeploy.targets.max78000.network import accelerator_network
    from eetdeploy.targets.max78000.placement import plan_network

    plan, files = plan_network(model.graph), {}
    if checkpoint:
        from eetdeploy.targets.max78000.checkpoint import vendor_checkpoint

        files["checkpoint.pth.tar"] = vendor_checkpoint(plan)
    return Export(model, board.target, files, board, accelerator_network(model, plan), plan=plan)


def _for_cortex_m(model: Model, board: Board, kernels: str) -> Export:
    from eetdeploy.targets.cortex_m.network import KERNEL_SETS, cortex_m_network, schedule

    schedules = {name: schedule(model.graph, name) for name in KERNEL_SETS}
    alternatives = {
        name: Alternative(footprint(model, plan.arena_bytes, plan.flash_bytes), plan.instructions)
        for name, plan in schedules.items()
    }
    if not alternatives[kernels].needs.fits(board):
        fitting = [f"--kernels {name} ({each.needs})" for name, each in alternatives.items() if each.needs.fits(board)]
        raise InputError(
            f"with --kernels {kernels}, model {model.name} needs {alternatives[kernels].needs}, and the {board.name} "
            f"has {capacity(board)}; use {' or '.join(fitting) or 'a smaller model or another --board'}"
        )
    network = cortex_m_network(schedules[kernels])
    return Export(model, board.target, {}, board, network, kernels=kernels, alternatives=alternatives)
