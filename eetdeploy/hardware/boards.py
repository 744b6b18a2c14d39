"""Boards, each described by a TOML file. docs/stm32.md explains the keys."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eetdeploy.errors import InputError
from eetdeploy.files import reading, shipped_folder
from eetdeploy.hardware.chips import Chip, chips
from eetdeploy.hardware.cores import CORES, Core

MAX_BOARD_BYTES = 1 << 16
MAX_MEMORY_BYTES = 1 << 27

# These go into a Makefile and a shell command, so they get no character that means something there.
WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./+-]*")


@dataclass(frozen=True)
class Region:
    origin: int
    bytes: int


@dataclass(frozen=True)
class Cache:
    """In front of the flash. Constants go through the same cache as code ("shared"), or their own ("separate")."""

    bytes: int
    line_bytes: int
    ways: int
    miss_cycles: int
    holds_data: str


@dataclass(frozen=True, eq=False)
class Board:
    name: str
    chip: Chip
    core: Core
    clock_hz: int
    flash: Region
    ram: tuple[Region, ...]
    cache: Cache
    openocd: tuple[str, ...]
    settings: dict[str, int]
    sdk_board: str | None
    text: str

    @property
    def target(self) -> str:
        return self.chip.name

    @property
    def defines(self) -> dict[str, int]:
        settings = self.settings | {"qemu_counter": self.core.qemu_counter}
        return {name.upper(): value for name, value in settings.items()}


def shipped_boards() -> list[str]:
    return sorted(path.stem for path in shipped_folder("boards").glob("*.toml"))


def load_board(source: str | Path) -> Board:
    """A shipped board by name, in any letter case, or the user's own file."""
    path = Path(source)
    if str(source).lower() in shipped_boards() and not path.is_file():
        path = shipped_folder("boards") / f"{str(source).lower()}.toml"
    if not path.is_file():
        raise InputError(f"--board {source}: no such board; give a TOML file, or one of {', '.join(shipped_boards())}")
    with reading(path, "compare it with the board.toml of an exported project"):
        if path.stat().st_size > MAX_BOARD_BYTES:
            raise InputError(f"it is larger than {MAX_BOARD_BYTES} bytes, so it is no board file")
        return _parse(path.read_text(encoding="utf-8-sig"))


def _parse(text: str) -> Board:
    table = tomllib.loads(text)
    chip = chips()[_one_of("target", table["target"], chips())]
    if unknown := set(table["settings"]) - set(chip.settings):
        raise InputError(f"[settings] has no key {min(unknown)} for {chip.name}")
    if not (isinstance(table["openocd"], list) and isinstance(table["ram"], list) and table["ram"]):
        raise InputError("openocd and ram must be lists, and ram needs an entry")
    return Board(
        name=" ".join(table["name"].split()),
        chip=chip,
        core=CORES[_one_of("core", table["core"], CORES)],
        clock_hz=_number("clock_hz", table["clock_hz"], 1),
        flash=_region("flash", table["flash"]),
        ram=tuple(_region("ram", entry) for entry in table["ram"]),
        cache=_cache(table["cache"]),
        openocd=tuple(_word("openocd", script) for script in table["openocd"]),
        settings={name: _number(name, table["settings"][name]) for name in chip.settings},
        sdk_board=_word("sdk_board", table["sdk_board"]) if chip.has_accelerator else None,
        text=text,
    )


def _one_of(key: str, value: str, choices: Any) -> str:
    if value.lower() not in choices:
        raise InputError(f"{key} is {value!r}; choose from {', '.join(choices)}")
    return value.lower()


def _number(key: str, value: Any, lowest: int = 0, highest: int = 2**32 - 1) -> int:
    if type(value) is not int or not lowest <= value <= highest:
        raise InputError(f"{key} is {value!r}; give a whole number from {lowest} to {highest}")
    return value


def _word(key: str, value: str) -> str:
    if not WORD.fullmatch(value):
        raise InputError(f"{key} holds {value!r}; use only letters, digits and _ . / + -")
    return value


def _region(key: str, entry: dict[str, Any]) -> Region:
    size = _number(f"{key}.bytes", entry["bytes"], 1024, MAX_MEMORY_BYTES)
    region = Region(_number(f"{key}.origin", entry["origin"], 0, 0x4000_0000 - size), size)
    if region.origin % 1024 or region.bytes % 1024:
        raise InputError(f"{key} is not aligned; make its origin and bytes multiples of 1024")
    return region


def _cache(entry: dict[str, Any]) -> Cache:
    line_bytes, ways = (
        _number("cache.line_bytes", entry["line_bytes"], 4, 256),
        _number("cache.ways", entry["ways"], 1, 8),
    )
    return Cache(
        bytes=_number("cache.bytes", entry["bytes"], line_bytes * ways, 1 << 16),
        line_bytes=line_bytes,
        ways=ways,
        miss_cycles=_number("cache.miss_cycles", entry["miss_cycles"], 0, 1000),
        holds_data=_one_of("cache.holds_data", entry["holds_data"], ("shared", "separate")),
    )
