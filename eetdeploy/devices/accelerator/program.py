"""Reads a layer's registers, and refuses every value whose effect on the chip is not known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from eetdeploy.errors import CheckFailed

REGISTERS = (
    "RCNT", "CCNT", "ONED", "PRCNT", "PCCNT", "STRIDE", "WPTR_BASE", "WPTR_TOFF", "WPTR_MOFF", "WPTR_CHOFF",
    "RPTR_BASE", "LCTRL0", "MCNT", "TPTR", "EN", "POST", "STREAM1", "STREAM2", "FMAX", "reserved", "LCTRL1",
)  # fmt: skip
KNOWN_BITS = {
    "RCNT": 0x3_03FF, "CCNT": 0x3_03FF, "ONED": 0x3F_E10F, "PRCNT": 0xF, "PCCNT": 0xF, "STRIDE": 0x3,
    "WPTR_BASE": 0x1_FFFF, "WPTR_TOFF": 0x2801, "WPTR_MOFF": 0x2000, "WPTR_CHOFF": 0x7F, "RPTR_BASE": 0x1FFF,
    "LCTRL0": 0x1_EBE0, "MCNT": 0xFFFF_FFFF, "TPTR": 0xFF_03FF, "EN": 0xFFFF_FFFF, "POST": 0xFFF_FFFF,
    "LCTRL1": 0x1_FFFF,
}  # fmt: skip
# Bits that may differ between quadrants. So may a pass layer's WPTR_BASE.
OWN_BITS = {"EN": 0xFFFF_FFFF, "LCTRL0": 0xF000, "POST": 0x1FFF}
MEMORY_WORDS = 8192


class AcceleratorError(CheckFailed):
    """The firmware asks for something that would go wrong on the chip, or whose effect nobody has vouched for."""


def field(value: int, high: int, low: int) -> int:
    return value >> low & (1 << high - low + 1) - 1


@dataclass(eq=False)
class LayerProgram:
    """One layer's registers in each of the network's quadrants, and what they mean."""

    label: str
    quadrants: dict[int, dict[str, int]]

    @staticmethod
    def read(label: str, registers: np.ndarray, running: Sequence[int]) -> "LayerProgram":
        """`registers` is [quadrant, register] for this layer."""
        values = {q: dict(zip(REGISTERS, row.tolist(), strict=True)) for q, row in enumerate(registers)}
        program = LayerProgram(label, {quadrant: values[quadrant] for quadrant in running})
        for quadrant in set(values) - set(running):
            program.insist(not values[quadrant]["EN"], "EN", f"quadrant {quadrant} has processors but was not started")
        program._check_bits()
        program._check_input_side()
        if program.is_pass:
            program._check_pass()
        else:
            program._check_weighted()
        return program

    def __post_init__(self) -> None:
        master = self.master = self.quadrants[0]
        self.processors = [16 * q + p for q, own in self.quadrants.items() for p in range(16) if own["EN"] >> p & 1]
        self.is_pass = not any(own["EN"] >> 16 for own in self.quadrants.values())
        self.pad = field(master["RCNT"], 17, 16)
        self.rows, self.columns = (field(master[name], 9, 0) + 1 - 2 * self.pad for name in ("RCNT", "CCNT"))
        self.passes = field(master["LCTRL1"], 3, 0) + 1 + 16 * field(master["POST"], 21, 18) * self.bit("POST", 27)
        self.operands = field(master["ONED"], 21, 18) + 1 if self.bit("ONED", 13) else 1
        self.pool_rows, self.pool_columns, self.stride = (master[name] + 1 for name in ("PRCNT", "PCCNT", "STRIDE"))
        self.pooled_rows = (self.rows - self.pool_rows) // self.stride + 1
        self.pooled_columns = (self.columns - self.pool_columns) // self.stride + 1
        self.step = field(master["LCTRL1"], 7, 4) + 1
        self.kernel = 1 if self.is_pass or self.bit("ONED", 8) else 3
        self.out_rows = self.pooled_rows + 2 * self.pad - self.kernel + 1
        self.out_columns = self.pooled_columns + 2 * self.pad - self.kernel + 1
        self.bits = (8, 1, 2, 4)[field(master["POST"], 23, 22)]
        self.first_bit = field(master["MCNT"], 31, 16)
        self.kernels = (field(master["MCNT"], 15, 0) - self.first_bit) // self.bits + 1
        self.outputs = self.kernels // self.passes
        self.slots = field(master["LCTRL1"], 16, 8) // self.bits + 1
        self.shift = field(master["POST"], 16, 13) * (-1 if self.bit("POST", 17) else 1)
        self.wide = self.bit("LCTRL0", 16)
        self.bias_quadrants = [quadrant for quadrant, own in self.quadrants.items() if own["POST"] >> 12 & 1]

    def bit(self, register: str, number: int) -> int:
        return self.master[register] >> number & 1

    def fail(self, register: str, problem: str) -> NoReturn:
        raise AcceleratorError(f"{self.label}, register {register}: {problem}")

    def insist(self, condition: object, register: str, problem: str) -> None:
        if not condition:
            self.fail(register, problem)

    def expect(self, register: str, wanted: int, mask: int = 0xFFFF_FFFF) -> None:
        found = self.master[register] & mask
        self.insist(
            found == wanted, register, f"it holds {found:#x} where this layer needs {wanted:#x} (mask {mask:#x})"
        )

    def _check_bits(self) -> None:
        for quadrant, own in self.quadrants.items():
            for name, value in own.items():
                unknown = value & ~KNOWN_BITS.get(name, 0)
                self.insist(not unknown, name, f"bits {unknown:#x} in quadrant {quadrant} have no known effect")
                free = 0x1_E000 if name == "WPTR_BASE" and self.is_pass else OWN_BITS.get(name, 0)
                same = (value ^ self.master[name]) & ~free == 0
                self.insist(same, name, f"quadrant {quadrant} holds {value:#x}, but the master {self.master[name]:#x}")
            weights = 0 if self.is_pass else own["EN"] & 0xFFFF
            self.insist(own["EN"] >> 16 == weights, "EN", f"quadrant {quadrant} enables other weights than processors")
            self.insist(quadrant == 0 or not own["LCTRL0"] & 0xF000, "LCTRL0", "only the master adds up quadrants")
            self.insist(own["POST"] >> 12 & 1 or not own["POST"] & 0xFFF, "POST", "it has a bias offset but no bias")
        self.insist(self.processors, "EN", "no processor is enabled")

    def _check_input_side(self) -> None:
        pooling = self.pool_rows * self.pool_columns > 1
        self.expect("LCTRL0", 0x820 | pooling << 7, 0x8A0)
        self.insist(pooling or self.bit("LCTRL0", 8), "LCTRL0", "bit 8 must be set where there is no pool")
        self.expect("CCNT", self.pad << 16, 0x3_0000)
        self.insist(self.pad < self.kernel, "RCNT", f"a padding of {self.pad} is not less than the kernel")
        self.insist(min(self.pooled_rows, self.out_rows) > 0, "RCNT", "the layer has no output rows")
        self.insist(min(self.pooled_columns, self.out_columns) > 0, "CCNT", "the layer has no output columns")
        self.insist(
            self.bit("POST", 27) == (field(self.master["POST"], 21, 18) > 0), "POST", "bits 27 and 21:18 disagree"
        )
        if self.bit("LCTRL0", 6):
            alone = self.passes == self.operands == 1 and not any(processor % 4 for processor in self.processors)
            self.insist(alone, "LCTRL0", "CHW input needs one pass, one operand, and a memory for each processor")
        if not self.bit("ONED", 13):
            self.expect("ONED", 0, 0x3F_C000)
            return
        self.insist(self.operands > 1 and not self.bit("ONED", 15), "ONED", "only add and subtract are vouched for")
        self.expect("ONED", pooling << 16 | (not self.is_pass) << 17, 0x3_0000)
        self.insist(self.passes == 1 or self.passes == self.operands == 2, "ONED", "too many passes or operands")

    @property
    def time_slots(self) -> int:
        return field(self.master["ONED"], 3, 0) + 1

    def _check_pass(self) -> None:
        busiest = max(bin(own["EN"]).count("1") for own in self.quadrants.values())
        self.expect("ONED", (busiest - 1) // 4 | (self.operands == 1) << 8, 0x10F)
        self.expect("POST", 1 << 24 | (self.operands == 1) << 25)
        self.expect("WPTR_TOFF", MEMORY_WORDS if len(self.processors) > 4 else 0x800)
        self.expect("LCTRL0", 0, 0x1_F200)
        self.expect("LCTRL1", 0, 0x1_FF0F)
        for name in ("WPTR_MOFF", "WPTR_CHOFF", "MCNT", "TPTR"):
            self.expect(name, 0)
        self.insist(not self.bias_quadrants, "POST", "a pass layer has no bias")

    def _check_weighted(self) -> None:
        self.expect("ONED", 0, 0xF)
        self.expect("POST", 0, 3 << 24)
        self.expect("WPTR_TOFF", int(self.kernel == 1))
        self.expect("WPTR_MOFF", MEMORY_WORDS)
        last_pass = self.passes - 1
        flattening = (last_pass << 16 | 2 * last_pass + 1) * (last_pass >= 16)
        self.expect("TPTR", self.out_columns - 1 if self.kernel == 3 else flattening)
        self.insist(last_pass < 16 or self.rows == self.columns == 1, "POST", "only a flatten layer has over 16 passes")
        activated = self.bit("LCTRL0", 9) or self.bit("POST", 26)
        self.insist(not (self.wide and activated), "LCTRL0", "a 32-bit output has no activation")
        self.insist(len(self.bias_quadrants) <= 1, "POST", "more than one quadrant adds a bias")
        adding = {processor // 16 for processor in self.processors} | set(self.bias_quadrants)
        self.expect("LCTRL0", sum(1 << 12 + quadrant for quadrant in adding - {0}), 0xF000)
        self._check_counts()

    def _check_counts(self) -> None:
        span = field(self.master["MCNT"], 15, 0) - self.first_bit
        whole = span >= 0 and span % self.bits == 0 and self.kernels % self.passes == 0
        self.insist(whole, "MCNT", f"it does not span whole kernels for {self.passes} passes")
        self.insist(
            self.first_bit % (4 * (8 if self.kernel == 3 else 72)) == 0, "MCNT", "the column is no multiple of 4"
        )
        self.insist(field(self.master["LCTRL1"], 16, 8) % self.bits == 0, "LCTRL1", "it does not count whole outputs")
        self.insist(self.slots <= min(64, self.outputs), "LCTRL1", f"{self.slots} outputs a pass, of {self.outputs}")
        out_passes = -(-self.outputs // self.slots)
        self.insist(self.step % out_passes == 0, "LCTRL1", f"a step of {self.step} does not suit {out_passes} passes")
        self.expect("WPTR_CHOFF", 0 if out_passes == 1 else self.step // out_passes * (4 if self.wide else 1))
        if self.bias_quadrants and self.passes > 16:
            offset = field(self.quadrants[self.bias_quadrants[0]]["POST"], 11, 0)
            self.insist(offset == 0, "POST", "the bias of a flatten layer must come first in its quadrant")

    @property
    def cycles(self) -> int:
        """The vendor's estimate."""
        pixels, out_pixels = self.pooled_rows * self.pooled_columns, self.out_rows * self.out_columns
        fetching = pixels * self.passes * self.operands * (self.pool_rows * self.pool_columns + 1)
        if self.is_pass:
            return fetching + pixels * self.time_slots
        padded = (self.pooled_rows + 2 * self.pad) * (self.pooled_columns + 2 * self.pad)
        edges = 2 * self.passes * self.operands * (padded - pixels) + padded - out_pixels
        return out_pixels * max(self.kernels, 2) + fetching + edges + (self.passes > 16)
