"""Attaches the counting hooks of `meter.c` to Unicorn."""

import ctypes
import subprocess
import tempfile
from ctypes import POINTER, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import capstone
import unicorn
from unicorn.unicorn_py3.unicorn import uclib

from eetdeploy.devices.build import require
from eetdeploy.devices.timing import block_cycles, branch_cycles
from eetdeploy.errors import InputError
from eetdeploy.hardware.boards import Board

MAX_WAYS = 8


class _Block(ctypes.Structure):
    _fields_ = [(name, c_uint32) for name in ("bytes", "instructions", "cycles")]


_Describe = ctypes.CFUNCTYPE(None, c_uint32, c_uint32, POINTER(_Block))
_WORDS = "flash_origin flash_bytes sets ways line_bytes miss_cycles separate_data_cache branch_cycles next_address"


class Meter(ctypes.Structure):
    """`limit` is the instruction count at which the emulator stops. It turns 0 when that has happened."""

    _fields_ = [
        *((name, c_uint64) for name in ("instructions", "cycles", "limit")),
        *((name, c_uint32) for name in _WORDS.split()),
        ("blocks", POINTER(_Block)),
        ("lines", POINTER(c_uint32)),
        ("describe", _Describe),
        ("stop", c_void_p),
    ]


def attach_meter(engine: Any, board: Board) -> Meter:
    flash, flash_cache = board.flash, board.cache
    disassembler = capstone.Cs(
        capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8
    )
    disassembler.skipdata = True

    def describe(address: int, size: int, block: Any) -> None:
        code = [entry[2:] for entry in disassembler.disasm_lite(bytes(engine.mem_read(address, size)), address)]
        block[0] = _Block(size, len(code), block_cycles(code, board.core))

    sets = flash_cache.bytes // flash_cache.line_bytes // flash_cache.ways
    meter = Meter(
        flash_origin=flash.origin,
        flash_bytes=flash.bytes,
        sets=sets,
        ways=flash_cache.ways,
        line_bytes=flash_cache.line_bytes,
        miss_cycles=flash_cache.miss_cycles,
        separate_data_cache=flash_cache.holds_data == "separate",
        branch_cycles=branch_cycles(board.core),
        blocks=(_Block * (flash.bytes // 2))(),
        lines=(c_uint32 * (2 * sets * MAX_WAYS))(),
        describe=_Describe(describe),
        stop=ctypes.cast(uclib.uc_emu_stop, c_void_p),
    )
    _add_hook(engine, unicorn.UC_HOOK_BLOCK, _hooks().on_block, meter, 1, 0)
    _add_hook(
        engine, unicorn.UC_HOOK_MEM_READ, _hooks().on_flash_read, meter, flash.origin, flash.origin + flash.bytes - 1
    )
    return meter


def _add_hook(engine: Any, kind: int, function: Any, meter: Meter, first: int, last: int) -> None:
    """The Python binding only takes Python functions, so this goes to the library under it."""
    handle = ctypes.c_size_t()
    callback = ctypes.cast(function, c_void_p)
    if status := uclib.uc_hook_add(engine._uch, ctypes.byref(handle), kind, callback, ctypes.byref(meter), first, last):
        raise unicorn.UcError(status)


@cache
def _hooks() -> ctypes.CDLL:
    require("cc")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "meter.so"
        command = ["cc", "-O2", "-shared", "-fPIC", "-o", str(library), str(Path(__file__).with_suffix(".c"))]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise InputError(f"cc cannot build the instruction counter ({done.stderr.strip()}); use --emulator qemu")
        return ctypes.CDLL(str(library))
