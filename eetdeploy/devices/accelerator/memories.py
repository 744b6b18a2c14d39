"""The accelerator's memories. They start as noise, and remember which parts have been written since."""

import numpy as np

from eetdeploy.devices.accelerator.program import MEMORY_WORDS, AcceleratorError

COLUMNS, BIAS_ENTRIES = 768, 512


class DataMemory:
    """All sixteen as one array of words, four lanes each."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.lanes = rng.integers(-128, 128, (16 * MEMORY_WORDS, 4), np.int8)
        self.words = self.lanes.view("<u4")[:, 0]
        self.defined = np.zeros(self.lanes.shape, bool)


class BiasMemory:
    def __init__(self, rng: np.random.Generator) -> None:
        self.values = rng.integers(-128, 128, (4, BIAS_ENTRIES), np.int8)
        self.defined = np.zeros(self.values.shape, bool)


class WeightMemory:
    """Per processor, columns of nine bytes. Byte 8 is the most significant."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.bytes = rng.integers(0, 256, (64, COLUMNS, 9), np.uint8)
        self.defined = np.zeros((64, COLUMNS), bool)
        self._processor = self._column = self._next_offset = -1
        self._pending = b""

    def open_stream(self, processor: int, offset: int, value: int) -> None:
        if offset % 4 != 1 or value != 1:
            raise AcceleratorError(f"weights of processor {processor}: a byte write must put 1 at an address 4n + 1")
        self._processor, self._column, self._next_offset, self._pending = processor, offset // 4, offset - 1, b""

    def write_packed(self, processor: int, offset: int, value: int) -> None:
        if (processor, offset) != (self._processor, self._next_offset):
            raise AcceleratorError(
                f"weights of processor {processor}: the packed write at {offset:#x} continues no run"
            )
        self._next_offset += 4
        self._take(value.to_bytes(4, "big"))

    def write_plain(self, processor: int, offset: int, value: int) -> None:
        """Four words a column: its top byte, the next four, the last four, and a zero."""
        part = offset // 4 % 4
        if part == 0:
            self._processor, self._column, self._next_offset, self._pending = processor, offset // 16, offset, b""
        size = (1, 4, 4, 0)[part]
        if (processor, offset) != (self._processor, self._next_offset) or value >> 8 * size:
            raise AcceleratorError(f"weights of processor {processor}: the plain write at {offset:#x} is out of form")
        self._next_offset += 4
        self._take(value.to_bytes(size, "big"))

    def _take(self, more: bytes) -> None:
        self._pending += more
        if len(self._pending) < 9:
            return
        if self._column >= COLUMNS:
            raise AcceleratorError(f"weights of processor {self._processor}: there is no column {self._column}")
        self.bytes[self._processor, self._column] = list(self._pending[8::-1])
        self.defined[self._processor, self._column] = True
        self._column, self._pending = self._column + 1, self._pending[9:]
