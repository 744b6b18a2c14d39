"""Runs a project's Makefile, and reads the result."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from eetdeploy.errors import InputError
from eetdeploy.files import reading

INSTALL = {
    "make": "make",
    "cc": "gcc",
    "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
    "qemu-system-arm": "qemu-system-arm",
    "openocd": "openocd",
}


class BuildFailed(InputError):
    def __init__(self, goal: str, folder: Path, cause: str) -> None:
        self.cause = cause
        super().__init__(f"`make {goal}` failed in {folder}: {cause}; run it there to see everything")


def require(*programs: str) -> None:
    if missing := [program for program in programs if shutil.which(program) is None]:
        packages = " ".join(INSTALL.get(program, program) for program in missing)
        raise InputError(
            f"{' and '.join(missing)} not found; on Debian or Ubuntu, run: sudo apt-get install {packages}"
        )


def require_compiler() -> None:
    require(os.environ.get("CROSS", "arm-none-eabi-") + "gcc", "make")


def make(folder: Path, *arguments: str) -> None:
    require_compiler()
    command = ["make", f"-j{os.cpu_count() or 1}", *arguments]
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode:
        lines = done.stdout.splitlines() or ["no output"]
        cause = next((line for line in lines if "error:" in line.lower() or "ld: " in line), lines[-1]).strip()
        raise BuildFailed(arguments[0], folder, cause)


def build_bare(folder: Path, name: str = "firmware") -> Path:
    """The build that needs no vendor SDK."""
    make(folder, f"build/{name}.elf", "MAXIM_PATH=")
    return folder / "build" / f"{name}.elf"


@dataclass(frozen=True, eq=False)
class Image:
    """What a programmer would write to the flash, and the RAM that the program's variables take."""

    segments: dict[int, bytes]
    static_ram_bytes: int
    code_end: int

    @staticmethod
    def read(path: Path) -> "Image":
        with reading(path, "run `make clean` in the project", ELFError), path.open("rb") as file:
            elf = ELFFile(file)
            segments = {s["p_paddr"]: s.data() for s in elf.iter_segments("PT_LOAD") if s["p_filesz"]}
            writable = [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_WRITE and s.name != ".stack"]
            code = [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
            code_end = max(section["sh_addr"] + section["sh_size"] for section in code)
            return Image(segments, sum(section["sh_size"] for section in writable), code_end)

    @property
    def flash_bytes(self) -> int:
        return sum(map(len, self.segments.values()))
