"""Builds a firmware project, runs it, and judges it."""

from collections.abc import Iterable
from contextlib import closing
from itertools import pairwise

from eetdeploy.devices.accelerator.audit import audit
from eetdeploy.devices.accelerator.chip import Accelerator
from eetdeploy.devices.build import Image, build_bare, require
from eetdeploy.devices.comparison import Case, Comparison, Stage
from eetdeploy.devices.device import Cost, Device
from eetdeploy.devices.protocol import Link
from eetdeploy.devices.qemu import Qemu
from eetdeploy.devices.serial_port import SerialBoard
from eetdeploy.devices.unicorn_board import UnicornBoard
from eetdeploy.devices.verdict import Verdict
from eetdeploy.errors import CheckFailed, InputError
from eetdeploy.graph.model_file import model_hash
from eetdeploy.hardware.boards import Board
from eetdeploy.hardware.project import Project


def verify_firmware(
    project: Project, cases: Iterable[Case], emulator: str = "unicorn", port: str | None = None
) -> Verdict:
    """A fault, a hang or a silent board ends up among the verdict's problems, as a mismatch does."""
    board = project.board
    assert board is not None
    if emulator == "qemu" and board.target == "max78000":
        raise InputError("--emulator qemu has no MAX78000 accelerator; use --emulator unicorn")
    image = Image.read(build_bare(project.folder))
    verdict = Verdict("board" if port else emulator, flash_bytes=image.flash_bytes)
    try:
        with closing(_start(project, board, image, emulator, port)) as device:
            _examine(project, device, cases, verdict)
            verdict.ram_bytes = image.static_ram_bytes + (verdict.stack_bytes or 0)
    except CheckFailed as error:
        verdict.problems.append(str(error))
    return verdict


def emulate(project: Project, board: Board, image: Image) -> UnicornBoard:
    graph = project.model.graph
    # Far above what even an unoptimised build needs.
    budget = 30_000_000 + 50 * graph.macs + 500 * sum(c * h * w for c, h, w in graph.shapes.values())
    accelerator = Accelerator([probe.layer for probe in project.probes]) if board.target == "max78000" else None
    return UnicornBoard(image, board, budget, accelerator)


def _start(project: Project, board: Board, image: Image, emulator: str, port: str | None) -> Device:
    if port:
        return SerialBoard(port, board.settings["baud"])
    if emulator == "qemu":
        require("qemu-system-arm")
        return Qemu(build_bare(project.folder, "qemu"), board.core)
    return emulate(project, board, image)


def _examine(project: Project, device: Device, cases: Iterable[Case], verdict: Verdict) -> None:
    link, model = Link(device), project.model
    greeting = link.hello()
    if (found := greeting.model_hash.decode(errors="replace")) != model_hash(model):
        raise CheckFailed(f"{device.name} has the model {found!r}, not {model_hash(model)}; export or flash again")
    accelerator = device.accelerator if isinstance(device, UnicornBoard) else None
    if accelerator and (problem := audit(accelerator.layers, model.graph, [probe.layer for probe in project.probes])):
        verdict.problems.append(problem)

    costs, dearest = _compare_all(link, project, cases, verdict)
    if dearest:
        # Also where the outputs were right: this compares the inner layers, and gives the profile.
        stages, problem = dearest.step_by_step()
        if problem and not verdict.mismatches:
            verdict.mismatches = 1
            verdict.problems.append(f"on {dearest.case.label}, {problem}")
        elif not problem and dearest.case.windows is not None:
            verdict.profile = _profile(stages, max(costs, key=_weight), project.target == "max78000")

    greeting = link.hello()
    checks = {
        "the self test at boot failed": greeting.self_test_passed,
        "the firmware wrote outside its arena or its stack": greeting.guards_intact,
    }
    verdict.problems += [problem for problem, passed in checks.items() if not passed]
    verdict.stack_bytes = greeting.stack_bytes
    if greeting.clock_hz:
        verdict.clock_hz, verdict.caches_on = greeting.clock_hz, bool(greeting.caches_on)
    _summarize(costs, verdict, accelerator)


def _weight(cost: Cost) -> int:
    return cost.instructions or cost.cycles


def _compare_all(
    link: Link, project: Project, cases: Iterable[Case], verdict: Verdict
) -> tuple[list[Cost], Comparison | None]:
    """Returns each case's cost, and the dearest case."""
    costs: list[Cost] = []
    dearest, highest = None, -1
    for case in cases:
        comparison = Comparison(link, project.model, project.probes, case)
        cost, problem = comparison.end_to_end()
        verdict.windows += 1
        if problem:
            verdict.mismatches += 1
            if verdict.mismatches == 1:
                verdict.problems.append(f"on {case.label}, {comparison.step_by_step()[1] or problem}")
        if _weight(cost) > highest:
            dearest, highest = comparison, _weight(cost)
        costs.append(cost)
    return costs, dearest


def _profile(stages: list[Stage], total: Cost, on_accelerator: bool) -> list[dict[str, object]]:
    """On the accelerator each step starts from the first layer again, and the CPU's part belongs to no layer."""
    if on_accelerator:
        layers = [stage for stage in stages if stage.kernel]
        reached = [0] + [stage.cost.accelerator_cycles for stage in layers]
        own = [Cost(accelerator_cycles=after - before) for before, after in pairwise(reached)]
        stages = [s for s in stages if not s.kernel] + [
            Stage(s.name, s.kernel, c) for s, c in zip(layers, own, strict=True)
        ]
    rest = total - sum((stage.cost for stage in stages), Cost())
    stages.append(Stage("load, unload, head" if on_accelerator else "head", "", rest))
    return [{"name": s.name, "kernel": s.kernel} | {k: max(v, 0) for k, v in vars(s.cost).items()} for s in stages]


def _summarize(costs: list[Cost], verdict: Verdict, accelerator: Accelerator | None) -> None:
    if any(cost.instructions for cost in costs):
        verdict.instructions_mean = sum(cost.instructions for cost in costs) / len(costs)
        verdict.instructions_max = max(cost.instructions for cost in costs)
    if any(cost.cycles for cost in costs) and verdict.clock_hz:
        verdict.cycles_max = max(cost.cycles for cost in costs)
        verdict.time_ms_max = 1000 * verdict.cycles_max / verdict.clock_hz
        if accelerator:
            verdict.accelerator_cycles = max(cost.accelerator_cycles for cost in costs)
            verdict.time_ms_max += 1000 * verdict.accelerator_cycles / accelerator.clock_hz
