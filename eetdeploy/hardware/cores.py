"""The Cortex-M cores, and the QEMU machine that stands in for each."""

from dataclasses import dataclass

QEMU_MEMORY_BYTES = 4 << 20


@dataclass(frozen=True)
class Core:
    name: str
    fpu: str
    wide_bus: bool  # moves two words a cycle, and predicts branches
    qemu_machine: str
    qemu_code: int
    qemu_ram: int
    qemu_counter: int
    qemu_counter_hz: int

    @property
    def flags(self) -> str:
        return f"-mcpu={self.name} -mthumb -mfpu={self.fpu} -mfloat-abi=hard"


CORES = {
    core.name: core
    for core in (
        Core("cortex-m4", "fpv4-sp-d16", False, "mps2-an386", 0, 0x2000_0000, 0x4002_8018, 25_000_000),
        Core("cortex-m7", "fpv5-d16", True, "mps2-an500", 0, 0x2000_0000, 0x4002_8018, 25_000_000),
        Core("cortex-m33", "fpv5-sp-d16", False, "mps2-an505", 0x1000_0000, 0x3800_0000, 0x5030_2018, 20_000_000),
    )
}
