"""Builds a firmware project, runs it, and judges it."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from eetdeploy.devices.accelerator.audit import audit
from eetdeploy.devices.accelerator.chip import Accelerator
from eetdeploy.devices.build import Image, build_bare, require
from eetdeploy.devices.comparison import Case, Comparison, Outcome, Stage
from eetdeploy.devices.device import Cost, Device
from eetdeploy.devices.protocol import Link
from eetdeploy.devices.qemu import Qemu
from eetdeploy.devices.serial_port import SerialBoard
from eetdeploy.devices.stream import Stream, compare_stream
from eetdeploy.devices.unicorn_board import UnicornBoard
from eetdeploy.devices.verdict import Verdict
from eetdeploy.errors import CheckFailed, InputError
from eetdeploy.graph.model_file import model_hash
from eetdeploy.hardware.boards import Board
from eetdeploy.hardware.project import ON_ACCELERATOR, Project

Inputs = Iterable[Case | Stream]


def verify_firmware(project: Project, inputs: Inputs, emulator: str = "unicorn", port: str | None = None) -> Verdict:
    """A fault, a hang or a silent board ends up among the verdict's problems, as a mismatch does."""
    board = project.board
    assert board is not None
    if emulator == "qemu" and board.chip.has_accelerator:
        raise InputError("--emulator qemu has no MAX78000 accelerator; use --emulator unicorn")
    image = Image.read(build_bare(project.folder))
    verdict = Verdict("board" if port else emulator, flash_bytes=image.flash_bytes)
    try:
        with closing(_start(project, board, image, emulator, port)) as device:
            _examine(project, device, inputs, verdict)
            verdict.ram_bytes = image.static_ram_bytes + (verdict.stack_bytes or 0)
    except CheckFailed as error:
        verdict.problems.append(str(error))
    return verdict


def emulate(project: Project, board: Board, image: Image) -> UnicornBoard:
    graph = project.model.graph
    # Far above what even an unoptimised build needs.
    budget = 30_000_000 + 50 * graph.macs + 500 * sum(c * h * w for c, h, w in graph.shapes.values())
    accelerator = Accelerator(project.accelerator_layers) if board.chip.has_accelerator else None
    return UnicornBoard(image, board, budget, accelerator)


def _start(project: Project, board: Board, image: Image, emulator: str, port: str | None) -> Device:
    if port:
        return SerialBoard(port, board.settings["baud"])
    if emulator == "qemu":
        require("qemu-system-arm")
        return Qemu(build_bare(project.folder, "qemu"), board.core)
    return emulate(project, board, image)


def _examine(project: Project, device: Device, inputs: Inputs, verdict: Verdict) -> None:
    link, model = Link(device), project.model
    greeting = link.hello()
    if (found := greeting.model_hash.decode(errors="replace")) != model_hash(model):
        raise CheckFailed(f"{device.name} has the model {found!r}, not {model_hash(model)}; export or flash again")
    accelerator = device.accelerator if isinstance(device, UnicornBoard) else None
    if accelerator and (problem := audit(accelerator.layers, model.graph, project.accelerator_layers)):
        verdict.problems.append(problem)

    costs, dearest = _tally(_outcomes(link, project, inputs), verdict)
    if dearest and dearest.comparison:
        # Also where the outputs were right: this compares the inner layers, and gives the profile.
        stages, problem = dearest.comparison.step_by_step()
        if problem and not verdict.mismatches:
            verdict.mismatches = 1
            verdict.problems.append(f"on {dearest.label}, {problem}")
        elif not problem and dearest.comparison.case.windows is not None:
            verdict.profile = _profile([Stage("events", "", dearest.intake), *stages], dearest.cost)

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


def _outcomes(link: Link, project: Project, inputs: Inputs) -> Iterator[Outcome]:
    state = project.model.new_state()
    for each in inputs:
        if isinstance(each, Stream):
            yield from compare_stream(link, project, each)
            continue
        comparison = Comparison(link, project, each, project.model.new_state() if each.starts else state)
        yield comparison.end_to_end()
        state = comparison.state_after


def _tally(outcomes: Iterable[Outcome], verdict: Verdict) -> tuple[list[Cost], Outcome | None]:
    """Returns each window's cost, and the dearest window on which the network ran."""
    costs: list[Cost] = []
    dearest = first_wrong = None
    for outcome in outcomes:
        verdict.windows += 1
        verdict.inferences += outcome.comparison is not None
        costs.append(outcome.cost)
        if outcome.problem:
            verdict.mismatches += 1
        if outcome.problem and not first_wrong:
            first_wrong = outcome
            verdict.problems.append(f"on {outcome.label}, {outcome.problem}")
        if outcome.comparison and (not dearest or _weight(outcome.cost) > _weight(dearest.cost)):
            dearest = outcome
    if first_wrong and first_wrong.comparison and (cause := first_wrong.comparison.step_by_step()[1]):
        verdict.problems[-1] = f"on {first_wrong.label}, {cause}"
    return costs, dearest


def _profile(stages: list[Stage], total: Cost) -> list[dict[str, object]]:
    """On the accelerator each step starts from the first layer again, and the CPU's part belongs to no layer."""
    own, reached = [], 0
    for stage in stages:
        if stage.kernel == ON_ACCELERATOR:
            cycles, reached = stage.cost.accelerator_cycles - reached, stage.cost.accelerator_cycles
            stage = Stage(stage.name, stage.kernel, Cost(accelerator_cycles=cycles))
        own.append(stage)
    accelerated = any(stage.kernel == ON_ACCELERATOR for stage in stages)
    own.append(Stage("load, unload, head" if accelerated else "head", "", total - sum((s.cost for s in own), Cost())))
    return [{"name": s.name, "kernel": s.kernel} | {k: max(v, 0) for k, v in vars(s.cost).items()} for s in own]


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
