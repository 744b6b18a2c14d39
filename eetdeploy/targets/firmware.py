"""Builds a firmware project around a target's network: the tracker's other stages, and the example application."""

import re
from dataclasses import dataclass, field
from math import prod
from pathlib import PurePosixPath

from eetdeploy.errors import InputError
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import model_hash
from eetdeploy.hardware.boards import Board, Region
from eetdeploy.hardware.cores import QEMU_MEMORY_BYTES
from eetdeploy.hardware.project import Probe
from eetdeploy.targets.known_answer import NOISE_EVENTS, RING_EVENTS, known_answer
from eetdeploy.targets.templates import render, source

DEFAULT_PREFIX = "eet"
# Names that start like this would collide with the application's, the accelerator driver's or CMSIS-NN's.
RESERVED_PREFIXES = ("arm", "board", "cnn", "link")
STACK_BYTES = 3072
# Allowances for everything but the network. The tests hold them above what the compiler makes.
APP_FLASH_BYTES, APP_RAM_BYTES = 7000, 700

BOARD_SOURCES = {
    "max78000": ["board_max78000.c"],
    "stm32u5": ["board_stm32.c", "board_stm32u5.c"],
    "stm32h7": ["board_stm32.c", "board_stm32h7.c"],
}


@dataclass(frozen=True, eq=False)
class Network:
    """A target's part of a project: files that define `eet_start`, `eet_run` and the rest of the network's API."""

    files: dict[str, bytes]
    probes: list[Probe]
    arena_bytes: int
    flash_bytes: int  # constants, and an allowance for code
    optimisation: str = "-O2"
    defines: dict[str, int] = field(default_factory=dict)
    described: dict[str, str] = field(default_factory=dict)  # paths for the project's README


@dataclass(frozen=True)
class Footprint:
    """Upper estimates. `verify` reports what the linker found."""

    flash_bytes: int
    ram_bytes: int

    def ram_region(self, board: Board) -> Region | None:
        return next((region for region in board.ram if self.ram_bytes <= region.bytes), None)

    def fits(self, board: Board) -> bool:
        return self.flash_bytes <= board.flash.bytes and self.ram_region(board) is not None

    def __str__(self) -> str:
        return f"{self.flash_bytes / 1024:.1f} KiB of flash and {self.ram_bytes / 1024:.1f} KiB of RAM"


def footprint(model: Model, arena_bytes: int, flash_bytes: int) -> Footprint:
    state_bytes = 2 * model.recipe.width * model.recipe.height if model.recipe else 0
    test_bytes = 6 * (RING_EVENTS + NOISE_EVENTS) if model.recipe else prod(model.graph.input_shape)
    return Footprint(
        flash_bytes + test_bytes + APP_FLASH_BYTES, arena_bytes + state_bytes + STACK_BYTES + APP_RAM_BYTES
    )


def capacity(board: Board) -> Footprint:
    return Footprint(board.flash.bytes, max(region.bytes for region in board.ram))


def check_prefix(prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix) or prefix.lower() in RESERVED_PREFIXES:
        raise InputError(
            f"--prefix {prefix!r} cannot start a C name; use a letter and up to 30 letters, digits or underscores, "
            f"other than {', '.join(RESERVED_PREFIXES)}"
        )


def project_files(model: Model, board: Board, network: Network, prefix: str = DEFAULT_PREFIX) -> dict[str, bytes]:
    check_prefix(prefix)
    needs = footprint(model, network.arena_bytes, network.flash_bytes)
    if not needs.fits(board):
        raise InputError(
            f"model {model.name} needs {needs}, and the {board.name} has {capacity(board)}; use a smaller one"
        )
    files = _tracker_files(model, network) | network.files
    sources = sorted(name for name in files if name.endswith(".c"))
    folders = {str(PurePosixPath(name).parent) for name in files if name.endswith(".h") and "Internal" not in name}
    files |= _application_files(board, needs)
    files["Makefile"] = render(
        "app/Makefile",
        board=board,
        sdk_board=board.sdk_board,
        tracker_sources=sources,
        board_sources=[f"app/{name}" for name in BOARD_SOURCES[board.target]],
        includes=["app", *sorted(folders)],
        optimisation=network.optimisation,
    )
    files["README.md"] = render(
        "app/README.md", board=board, hash=model_hash(model), prefix=prefix, extras=network.described
    )
    return files if prefix == DEFAULT_PREFIX else _with_prefix(files, prefix)


def _tracker_files(model: Model, network: Network) -> dict[str, bytes]:
    names = ["eet.h", "eet_internal.h", "eet_dsp.h", *(["eet_frame.c", "eet_head.c"] if model.is_tracker else [])]
    defines = {
        "MODEL_HASH": f'"{model_hash(model)}"',
        "TRACKER": int(model.is_tracker),
        "ARENA_BYTES": network.arena_bytes,
        "INPUT_VALUES": prod(model.graph.input_shape),
        "OUTPUT_VALUES": prod(model.graph.output_shape),
        "STEPS": len(network.probes),
        "STEP_VALUES": "{" + ", ".join(str(p.channels * p.rows * p.columns) for p in network.probes) + "}",
        **network.defines,
        **(_tracker_defines(model) if model.is_tracker else {}),
    }
    output_type = "int32_t" if model.graph.output.wide else "int8_t"
    return {f"tracker/{name}": source(f"tracker/{name}") for name in names} | {
        "tracker/eet_config.h": render("tracker/eet_config.h", defines=defines, output_type=output_type),
        "tracker/eet_self_test.c": render("tracker/eet_self_test.c", answer=known_answer(model)),
    }


def _tracker_defines(model: Model) -> dict[str, object]:
    recipe, head = model.tracker_parts()
    return {
        "FRAME_WIDTH": recipe.width,
        "FRAME_HEIGHT": recipe.height,
        "FRAME_FOLD": recipe.fold,
        "FRAME_GAIN": recipe.gain,
        "FRAME_MAX_COUNT": recipe.max_count,
        "FRAME_SIGNED": int(recipe.planes == "signed"),
        "HEAD_REGRESSION": int(head.kind == "regression"),
        "HEAD_HEATMAP": int(head.kind == "heatmap"),
        "HEAD_EXPONENT": f"({head.exponent})",
        "HEAD_COLUMNS": head.columns,
        "HEAD_ROWS": head.rows,
        "HEAD_REACH": head.reach,
    } | {name.upper(): value for name, value in vars(model.rule).items() if value is not None}


def _application_files(board: Board, needs: Footprint) -> dict[str, bytes]:
    common = ["main.c", "serial_link.c", "serial_link.h", "startup.c", "board_api.h", "cortex_m.h"]
    specific = ["board_max78000_sdk.c"] if board.sdk_board else ["board_stm32.h", "board_qemu.c"]
    files = {f"app/{name}": source(f"app/{name}") for name in common}
    files |= {f"app/{name}": source(f"boards/{name}") for name in BOARD_SOURCES[board.target] + specific}
    files["app/board_config.h"] = render("app/board_config.h", board=board)
    files["app/link.ld"] = render(
        "app/link.ld", flash=board.flash, ram=needs.ram_region(board), stack_bytes=STACK_BYTES
    )
    if not board.sdk_board:
        code, ram = (Region(origin, QEMU_MEMORY_BYTES) for origin in (board.core.qemu_code, board.core.qemu_ram))
        files["app/link_qemu.ld"] = render("app/link.ld", flash=code, ram=ram, stack_bytes=STACK_BYTES)
    return files


def _with_prefix(files: dict[str, bytes], prefix: str) -> dict[str, bytes]:
    """The sources stay ordinary C with the prefix `eet`. Another one replaces it in names and file names."""

    def renamed(text: str) -> str:
        return re.sub(r"\b(?:(eet)(?=_|\.h)|EET(?=_))", lambda match: prefix if match[1] else prefix.upper(), text)

    ours = re.compile(r"(tracker|app)/.*|Makefile")
    return {
        renamed(name): renamed(content.decode()).encode() if ours.fullmatch(name) else content
        for name, content in files.items()
    }
