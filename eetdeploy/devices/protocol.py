"""The host's end of the serial protocol. `app/main.c` is the other, and docs/firmware.md describes it."""

import struct
import time
import zlib
from dataclasses import astuple, dataclass
from enum import IntEnum

import numpy as np

from eetdeploy.devices.device import Cost, Device
from eetdeploy.errors import CheckFailed
from eetdeploy.events.roi import Roi
from eetdeploy.hardware.tensors import firmware_order

VERSION = 1
MAX_ITEMS = 64
READ_INPUT, READ_OUTPUT = 0xFFFE, 0xFFFF
END, ESCAPE = b"\xc0", b"\xdb"
MAX_FRAME_BYTES = 600
DAMAGED_REQUEST = 0xFF
STATUS = {1: "a bad argument", 2: "a failure of a kernel or the accelerator", DAMAGED_REQUEST: "a damaged request"}

Command = IntEnum("Command", "HELLO BEGIN EVENTS LOCATE FRAME WRITE_INPUT RUN STEP READ CHECKSUM")


class NoAnswer(CheckFailed):
    pass


def encode(message: bytes) -> bytes:
    checked = message + struct.pack("<I", zlib.crc32(message))
    return END + checked.replace(ESCAPE, ESCAPE + b"\xdd").replace(END, ESCAPE + b"\xdc") + END


def decode(frame: bytes) -> bytes | None:
    """The message between two ENDs, or None if it is damaged."""
    checked = frame.replace(ESCAPE + b"\xdc", END).replace(ESCAPE + b"\xdd", ESCAPE)
    return checked[:-4] if len(checked) > 4 and checked[-4:] == struct.pack("<I", zlib.crc32(checked[:-4])) else None


@dataclass(frozen=True)
class Greeting:
    version: int
    self_test_passed: int
    guards_intact: int
    stack_bytes: int
    clock_hz: int
    caches_on: int
    model_hash: bytes


class Link:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._sequence = 0
        self._received = b""

    def hello(self) -> Greeting:
        for _ in range(self.device.greetings - 1):
            try:
                return self._greet(1.0)
            except NoAnswer:
                continue
        return self._greet(self.device.patience)

    def _greet(self, patience: float) -> Greeting:
        greeting = Greeting(*struct.unpack("<6I16s", self._ask(Command.HELLO, b"", 40, patience)))
        if greeting.version != VERSION:
            raise CheckFailed(f"the firmware speaks protocol {greeting.version}, not {VERSION}; export and flash again")
        return greeting

    def send_window(self, roi: Roi, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> Cost:
        self._ask(Command.BEGIN, struct.pack("<4I", *astuple(roi)), 0)
        words = (x.astype("<u4") | y.astype("<u4") << 16 | p.astype("<u4") << 31).astype("<u4")
        batches = (words[start : start + MAX_ITEMS] for start in range(0, len(words), MAX_ITEMS))
        return sum((self._timed(Command.EVENTS, batch.tobytes()) for batch in batches), Cost())

    def locate(self) -> tuple[tuple[int, ...], Cost]:
        """x, y, visible and confidence."""
        ticks, *position = struct.unpack("<I4i", self._ask(Command.LOCATE, b"", 20))
        return tuple(position), self.device.cost(ticks)

    def take_frame(self) -> Cost:
        return self._timed(Command.FRAME)

    def write_input(self, frame: np.ndarray) -> None:
        values = firmware_order(frame).tobytes()
        for start in range(0, len(values), 4 * MAX_ITEMS):
            self._ask(Command.WRITE_INPUT, struct.pack("<I", start) + values[start : start + 4 * MAX_ITEMS], 0)

    def run(self) -> Cost:
        return self._timed(Command.RUN)

    def step(self, number: int) -> Cost:
        return self._timed(Command.STEP, struct.pack("<I", number))

    def read(self, source: int, first: int, count: int) -> np.ndarray:
        """Values of a step's result, of READ_INPUT or of READ_OUTPUT."""
        spans = [(start, min(MAX_ITEMS, first + count - start)) for start in range(first, first + count, MAX_ITEMS)]
        parts = (self._ask(Command.READ, struct.pack("<3I", source, *span), 4 * span[1]) for span in spans)
        return np.frombuffer(b"".join(parts), "<i4")

    def checksum(self, source: int) -> int:
        return struct.unpack("<I", self._ask(Command.CHECKSUM, struct.pack("<I", source), 4))[0]

    def _timed(self, command: Command, arguments: bytes = b"") -> Cost:
        return self.device.cost(struct.unpack("<I", self._ask(command, arguments, 4))[0])

    def _ask(self, command: Command, arguments: bytes, result_bytes: int, patience: float | None = None) -> bytes:
        self._sequence = (self._sequence + 1) % 256
        head = bytes([command, self._sequence])
        self.device.write(encode(head + arguments))
        reply = self._await(head, patience or self.device.patience)
        if reply[2] or len(reply) != 3 + result_bytes:
            problem = STATUS.get(reply[2], "a reply of the wrong form")
            raise CheckFailed(f"{self.device.name} answered the command {command.name} with {problem}")
        return reply[3:]

    def _await(self, head: bytes, patience: float) -> bytes:
        """Skips what is not the reply: the banner, noise, and answers to earlier greetings."""
        deadline, heard = time.monotonic() + patience, 0
        while (left := deadline - time.monotonic()) > 0:
            arrived = self.device.read(left)
            *frames, rest = (self._received + arrived).split(END)
            self._received, heard = rest[-MAX_FRAME_BYTES:], heard + len(arrived)
            for message in map(decode, frames):
                if message and len(message) >= 3 and message[:2] == head:
                    return message
        what = f"sent {heard} bytes but no valid reply" if heard else "is silent"
        raise NoAnswer(f"{self.device.name} {what}; check the port and the cable, and that this project was flashed")
