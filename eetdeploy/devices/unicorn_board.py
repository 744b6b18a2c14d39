"""Runs the very image that would be flashed, from reset, on Unicorn. The emulator has a thread of its own."""

import queue
import struct
import threading
from collections import deque
from typing import Any

import unicorn
from unicorn import arm_const as arm

from eetdeploy.devices.accelerator.chip import DONE, FIRST_QUADRANT, RESET, Accelerator
from eetdeploy.devices.build import Image
from eetdeploy.devices.device import Cost, Device
from eetdeploy.devices.meter import attach_meter
from eetdeploy.devices.protocol import END
from eetdeploy.errors import CheckFailed
from eetdeploy.hardware.boards import Board

MODELS = {
    "cortex-m4": arm.UC_CPU_ARM_CORTEX_M4,
    "cortex-m7": arm.UC_CPU_ARM_CORTEX_M7,
    "cortex-m33": arm.UC_CPU_ARM_CORTEX_M33,
}
PERIPHERAL_SPACES = {0x4000_0000: 0x2000_0000, 0xE000_0000: 0x10_0000}
CYCLE_COUNTER, INTERRUPT_ENABLE = 0xE000_1004, 0xE000_E100
# The counter leaps at each read, so that delay loops end at once. Costs come from the meter instead.
COUNTER_LEAP = 1 << 24
# What real RAM holds at power-up is not zero.
RAM_NOISE = b"\x9d\x37\xe1\x4b"
# A run ends within the write that starts it, but firmware that polls must look this often before it sees that.
LOOKS_UNTIL_DONE = 4


class _Closed(Exception):
    pass


class UnicornBoard(Device):
    """`budget` is how many instructions may pass without a request being read, before the firmware counts as hung."""

    name = "the firmware on Unicorn"

    def __init__(self, image: Image, board: Board, budget: int, accelerator: Accelerator | None = None) -> None:
        self.board, self.accelerator, self._budget = board, accelerator, budget
        self._uart, self._ready = board.chip.uart, board.chip.ready
        self._registers: dict[int, int] = {}
        self._marks: deque[Cost] = deque(maxlen=2)
        self._counter = self._looks_left = 0
        self._incoming: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outgoing: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()
        self._unread: deque[int] = deque()
        self._unsent = bytearray()
        self._error: Exception | None = None
        self._engine = self._make_engine(image)
        self._meter = attach_meter(self._engine, board, image.code_end)
        self._meter.limit = budget
        self._thread = threading.Thread(target=self._live, daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        self._incoming.put(data)

    def read(self, seconds: float) -> bytes:
        try:
            item = self._outgoing.get(timeout=seconds)
        except queue.Empty:
            return b""
        if isinstance(item, Exception):
            raise item
        return item

    def cost(self, ticks: int) -> Cost:
        return self._marks[1] - self._marks[0]

    def close(self) -> None:
        self._meter.limit = 0
        self._incoming.put(None)
        self._thread.join()

    def _make_engine(self, image: Image) -> Any:
        # UC_MODE_MCLASS would make the M7 refuse double precision. The CPU model brings the M profile anyway.
        engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        engine.ctl_set_cpu_model(MODELS[self.board.core.name])
        try:
            engine.mem_map(self.board.flash.origin, self.board.flash.bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
            for region in self.board.ram:
                engine.mem_map(region.origin, region.bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
                engine.mem_write(region.origin, RAM_NOISE * (region.bytes // len(RAM_NOISE)))
            for address, content in image.segments.items():
                engine.mem_write(address, content)
        except unicorn.UcError as error:
            raise CheckFailed(f"the firmware does not fit the memory map in board.toml ({error})") from error
        for origin, size in PERIPHERAL_SPACES.items():
            engine.mmio_map(origin, size, self._on_read, origin, self._on_write, origin)
        return engine

    def _live(self) -> None:
        try:
            stack, entry = struct.unpack("<2I", self._engine.mem_read(self.board.flash.origin, 8))
            self._engine.reg_write(arm.UC_ARM_REG_SP, stack)
            while True:
                self._execute(entry)
                entry = self._engine.reg_read(arm.UC_ARM_REG_PC)
                self._wake()
        except Exception as error:
            self._outgoing.put(error)

    def _execute(self, address: int) -> None:
        """Returns when the core sleeps, or when an interrupt handler returns to the start of the flash."""
        try:
            self._engine.emu_start(address | 1, self.board.flash.origin)
        except unicorn.UcError as error:
            raise self._error or CheckFailed(f"the firmware faulted near {self._where()}: {error}") from error
        if self._error:
            raise self._error
        if not self._meter.limit:
            raise CheckFailed(f"the firmware hangs near {self._where()}: no answer in {self._budget:,} instructions")

    def _where(self) -> str:
        return f"address {self._meter.next_address:#x}"

    def _wake(self) -> None:
        """The accelerator is done at once, which is the worst case for a wake-up that can get lost."""
        engine, number = self._engine, self.board.settings.get("cnn_interrupt", 0)
        enabled = self._registers.get(INTERRUPT_ENABLE + number // 32 * 4, 0) >> number % 32 & 1
        if not (self.accelerator and self.accelerator.interrupt_pending and enabled):
            raise CheckFailed(f"the firmware sleeps near {self._where()}, and no interrupt will come")
        if not engine.reg_read(arm.UC_ARM_REG_PRIMASK):
            raise CheckFailed(
                f"the firmware sleeps near {self._where()} with interrupts unmasked, and can lose its wake-up"
            )
        (handler,) = struct.unpack("<I", engine.mem_read(self.board.flash.origin + 4 * (16 + number), 4))
        context, self._looks_left = engine.context_save(), 0
        engine.reg_write(arm.UC_ARM_REG_SP, engine.reg_read(arm.UC_ARM_REG_SP) - 32 & ~7)
        engine.reg_write(arm.UC_ARM_REG_LR, self.board.flash.origin | 1)
        self._execute(handler)
        engine.context_restore(context)
        if self.accelerator.interrupt_pending:
            raise CheckFailed("register CTRL: the interrupt handler leaves the done flag set, so it would run for ever")

    def _on_read(self, engine: Any, offset: int, width: int, origin: int) -> int:
        try:
            return self._load(origin + offset, width)
        except Exception as error:
            self._stop(error)
            return 0

    def _on_write(self, engine: Any, offset: int, width: int, value: int, origin: int) -> None:
        try:
            self._store(origin + offset, width, value & (1 << 8 * width) - 1)
        except Exception as error:
            self._stop(error)

    def _stop(self, error: Exception) -> None:
        self._error = self._error or error
        self._meter.limit = 0

    def _load(self, address: int, width: int) -> int:
        in_uart = address - self.board.settings["uart_base"]
        if in_uart == self._uart.status:
            return self._uart.byte_waiting
        if in_uart == self._uart.receive:
            return self._next_byte()
        if address == CYCLE_COUNTER:
            accelerator_cycles = self.accelerator.cycles if self.accelerator else 0
            self._marks.append(Cost(self._meter.instructions, self._meter.cycles, accelerator_cycles))
            self._counter = (self._counter + COUNTER_LEAP) % 2**32
            return self._counter
        if self.accelerator and self.accelerator.owns(address):
            return self._while_running(address, self.accelerator.read(address, width))
        value = self._registers.get(address, 0)
        return self._ready[address].read(value) if address in self._ready else value

    def _while_running(self, address: int, value: int) -> int:
        if self._looks_left and address > FIRST_QUADRANT:
            raise CheckFailed(f"the firmware reads {address:#x} before it has seen that the accelerator is done")
        if self._looks_left and address == FIRST_QUADRANT:
            self._looks_left -= 1
        return value & ~DONE if self._looks_left and address == FIRST_QUADRANT else value

    def _store(self, address: int, width: int, value: int) -> None:
        if address - self.board.settings["uart_base"] == self._uart.transmit:
            self._unsent.append(value & 0xFF)
            if self._unsent.endswith((END, b"\n")):
                self._outgoing.put(bytes(self._unsent))
                self._unsent.clear()
        elif self.accelerator and self.accelerator.owns(address):
            cycles = self.accelerator.cycles
            self.accelerator.write(address, value, width)
            if self.accelerator.cycles > cycles or address == RESET:
                self._looks_left = LOOKS_UNTIL_DONE * self.accelerator.interrupt_pending
        else:
            self._registers[address] = value

    def _next_byte(self) -> int:
        """The UART always claims to have a byte, and reading it holds the emulator until there is one."""
        while not self._unread:
            uart_on = self._uart.on
            if self._registers.get(self.board.settings["uart_base"], 0) & uart_on != uart_on:
                raise CheckFailed("the firmware reads its UART without having enabled it")
            if self._error or (data := self._incoming.get()) is None:
                raise _Closed
            self._unread.extend(data)
            self._meter.limit = self._meter.instructions + self._budget
        return self._unread.popleft()
