"""The families of chips. Each is a folder in `firmware_templates/chips`, with its start-up code and a `chip.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from eetdeploy.files import shipped_folder

CHIPS = shipped_folder("firmware_templates") / "chips"


@dataclass(frozen=True)
class Uart:
    """Its registers are offsets from its base. It works once its first has all the bits of `on` set."""

    on: int
    status: int
    receive: int
    transmit: int
    byte_waiting: int


@dataclass(frozen=True)
class Ready:
    """A register that start-up code waits on. In the emulator it gets ready at once. Others keep their value."""

    address: int
    follows: tuple[tuple[int, int], ...] = ()  # an enable bit, and the ready bit that follows it
    always: int = 0

    def read(self, written: int) -> int:
        return written | self.always | sum((written >> enable & 1) << ready for enable, ready in self.follows)


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    default_board: str
    has_accelerator: bool
    sources: list[Path]  # they implement app/board_api.h
    other_files: list[Path]
    settings: list[str]  # what the sources read from a board's `[settings]`
    uart: Uart
    ready: dict[int, Ready]


@cache
def chips() -> dict[str, Chip]:
    return {path.parent.name: _read(path) for path in sorted(CHIPS.glob("*/chip.toml"))}


def _read(path: Path) -> Chip:
    table = tomllib.loads(path.read_text(encoding="utf-8"))
    return Chip(
        name=path.parent.name,
        default_board=table["default_board"],
        has_accelerator=table.get("has_accelerator", False),
        sources=[path.parent / name for name in table["sources"]],
        other_files=[path.parent / name for name in table["other_files"]],
        settings=table["settings"],
        uart=Uart(**table["uart"]),
        ready={entry["address"]: Ready(**entry) for entry in table["ready"]},
    )
