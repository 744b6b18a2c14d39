"""QEMU runs the tracker's objects on a generic board. Unlike Unicorn, it faults on bad alignment and a disabled FPU."""

import os
import select
import subprocess
from pathlib import Path

from eetdeploy.devices.device import Cost, Device
from eetdeploy.errors import CheckFailed
from eetdeploy.hardware.cores import Core

# With -icount, an instruction takes 2^shift nanoseconds of the machine's time.
ICOUNT_SHIFT = 7


class Qemu(Device):
    name = "the firmware on QEMU"
    patience = 60.0

    def __init__(self, elf: Path, core: Core) -> None:
        self._instructions_per_tick = 1e9 / core.qemu_counter_hz / 2**ICOUNT_SHIFT
        command = ["qemu-system-arm", "-M", core.qemu_machine, "-icount", f"shift={ICOUNT_SHIFT}", "-kernel", elf.name]
        command += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        command += ["-semihosting-config", "enable=on,target=native"]
        self._process = subprocess.Popen(
            command, cwd=elf.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
        )
        assert self._process.stdin and self._process.stdout
        self._to, self._from = self._process.stdin.fileno(), self._process.stdout.fileno()

    def write(self, data: bytes) -> None:
        try:
            os.write(self._to, data)
        except BrokenPipeError:
            raise self._ended() from None

    def read(self, seconds: float) -> bytes:
        if not select.select([self._from], [], [], seconds)[0]:
            raise CheckFailed(f"{self.name} hangs: no answer in {self.patience:.0f} s")
        if data := os.read(self._from, 4096):
            return data
        raise self._ended()

    def _ended(self) -> CheckFailed:
        return CheckFailed(f"{self.name} faulted, as on an unaligned access (exit status {self._process.wait()})")

    def cost(self, ticks: int) -> Cost:
        return Cost(instructions=round(ticks * self._instructions_per_tick))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
