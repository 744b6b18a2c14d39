"""Executes one layer's program on the memories."""

import numpy as np

from eetdeploy.devices.accelerator.memories import BIAS_ENTRIES, COLUMNS, BiasMemory, DataMemory, WeightMemory
from eetdeploy.devices.accelerator.program import MEMORY_WORDS, LayerProgram, field


class LoadedLayer:
    """A program with the weights and biases that it finds. `kernels` is [output, pass, processor, tap]."""

    def __init__(self, program: LayerProgram, weights: WeightMemory, biases: BiasMemory) -> None:
        self.program = program
        self.read_words, self.read_lanes = self._sources()
        if not program.is_pass:
            self.kernels = self._unpack(weights)
            self.bias = self._fetch_bias(biases)
        self.write_words, self.write_lanes = self._pass_targets() if program.is_pass else self._targets()
        self._check_overlap()

    def run(self, data: DataMemory, round_averages: bool) -> None:
        p = self.program
        values = data.lanes[self.read_words, self.read_lanes].astype(np.int32)
        missing = ~data.defined[self.read_words, self.read_lanes].all(axis=(0, 3))
        matters = True if p.is_pass else self.kernels.any(axis=(0, 3))
        for _, index in np.argwhere(missing & matters)[:1]:
            p.fail("RPTR_BASE", f"processor {p.processors[index]} reads data memory that holds nothing defined")
        pooled = self._pool(values.reshape(*values.shape[:3], p.rows, p.columns), round_averages)
        others = pooled[1:].sum(axis=0)
        combined = np.clip(pooled[0] + (others if p.bit("ONED", 14) else -others), -128, 127)
        results = combined[0] if p.is_pass else self._finish(self._convolve(combined))
        results = results.reshape(len(results), -1)
        if p.wide:
            data.words[self.write_words], data.defined[self.write_words] = results.astype(np.uint32), True
            return
        # What the chip leaves in the other lanes of a word is not known.
        data.words[self.write_words], data.defined[self.write_words] = 0x5AC3_A53C, False
        data.lanes[self.write_words, self.write_lanes] = results
        data.defined[self.write_words, self.write_lanes] = True

    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        """Words and lanes, as [operand, pass, processor, pixel]."""
        p = self.program
        operand, number, processor, pixel = np.ix_(
            range(p.operands), range(p.passes), p.processors, range(p.rows * p.columns)
        )
        word, lane = (pixel * p.passes + number) * p.operands + operand, processor % 4
        if p.bit("LCTRL0", 6):
            word, lane = word // 4, pixel % 4
        word = word + p.master["RPTR_BASE"]
        p.insist(word.max() < MEMORY_WORDS, "RPTR_BASE", "the input runs past the end of its data memory")
        return processor // 4 * MEMORY_WORDS + word, lane

    def _pass_targets(self) -> tuple[np.ndarray, np.ndarray]:
        p = self.program
        ranks = [(own, rank) for own in p.quadrants.values() for rank in range(bin(own["EN"]).count("1"))]
        first = np.array([own["WPTR_BASE"] + rank // 4 * own["WPTR_TOFF"] for own, rank in ranks])
        return self._spread(first, p.step), np.array([[rank % 4] for _, rank in ranks])

    def _targets(self) -> tuple[np.ndarray, np.ndarray]:
        p = self.program
        number, slot = np.divmod(np.arange(p.outputs), p.slots)
        first = p.master["WPTR_BASE"] + slot // 4 * p.master["WPTR_MOFF"] + number * p.master["WPTR_CHOFF"]
        words = self._spread(first + slot % 4, 4 * p.step) if p.wide else self._spread(first, p.step)
        return words, slot[:, None] % 4

    def _spread(self, first: np.ndarray, step: int) -> np.ndarray:
        """Each channel's words, [channel, pixel]."""
        p = self.program
        words = first[:, None] + np.arange(p.out_rows * p.out_columns) * step
        inside = (words[:, -1] // MEMORY_WORDS == first // MEMORY_WORDS).all() and words.max() < 16 * MEMORY_WORDS
        p.insist(inside, "WPTR_BASE", "the output runs past the end of its data memory")
        return words

    def _check_overlap(self) -> None:
        read = np.zeros(16 * MEMORY_WORDS, bool)
        read[self.read_words] = True
        self.program.insist(not read[self.write_words].any(), "WPTR_BASE", "the output overlaps the layer's own input")
        places = 4 * self.write_words + self.write_lanes
        self.program.insist(len(np.unique(places)) == places.size, "WPTR_BASE", "two outputs go to one place")

    def _unpack(self, memory: WeightMemory) -> np.ndarray:
        p = self.program
        bit = p.first_bit + p.bits * np.arange(p.kernels)[:, None]
        column, byte = (bit // 8, 8 - np.arange(9)) if p.kernel == 3 else (bit // 72, bit % 72 // 8)
        p.insist(column.max() < COLUMNS, "MCNT", "the kernels run past the end of the weight memory")
        processor = np.array(p.processors)[:, None, None]
        for index, kernel, _ in np.argwhere(~memory.defined[processor, column])[:1]:
            p.fail("MCNT", f"column {column[kernel, 0]} of processor {p.processors[index]} was never loaded")
        raw = memory.bytes[processor, column, byte] >> bit % 8 & (1 << p.bits) - 1
        signed = raw - (raw >> p.bits - 1 << p.bits)
        return signed.reshape(len(p.processors), p.outputs, p.passes, -1).transpose(1, 2, 0, 3)

    def _fetch_bias(self, memory: BiasMemory) -> np.ndarray:
        p = self.program
        if not p.bias_quadrants:
            return np.zeros(p.outputs, np.int64)
        quadrant = p.bias_quadrants[0]
        entry = field(p.quadrants[quadrant]["POST"], 11, 0) + np.arange(p.outputs)
        loaded = (entry < BIAS_ENTRIES) & memory.defined[quadrant, entry % BIAS_ENTRIES]
        # The spare outputs of a last pass have no weights, and nothing uses them.
        spare = ~self.kernels.any(axis=(1, 2, 3)) & (p.outputs > p.slots)
        for output in np.flatnonzero(~loaded & ~spare)[:1]:
            p.fail("POST", f"bias entry {entry[output]} of quadrant {quadrant} was never loaded")
        return memory.values[quadrant, entry % BIAS_ENTRIES].astype(np.int64)

    def _pool(self, values: np.ndarray, round_averages: bool) -> np.ndarray:
        p = self.program
        taps = np.stack(
            [
                values[..., row :: p.stride, column :: p.stride][..., : p.pooled_rows, : p.pooled_columns]
                for row in range(p.pool_rows)
                for column in range(p.pool_columns)
            ]
        )
        if p.bit("LCTRL0", 8):
            return taps.max(axis=0)
        mean = taps.sum(axis=0) / len(taps)
        return np.trunc(mean + np.copysign(0.5, mean) * round_averages).astype(np.int32)

    def _convolve(self, values: np.ndarray) -> np.ndarray:
        """[pass, processor, row, column] to sums [output, pixel]. Doubles hold them exactly."""
        p = self.program
        padded = np.pad(values, ((0, 0), (0, 0), (p.pad, p.pad), (p.pad, p.pad))).astype(np.float64)
        sums = np.zeros((p.outputs, p.out_rows * p.out_columns))
        for tap in range(p.kernel**2):
            row, column = divmod(tap, p.kernel)
            seen = padded[:, :, row : row + p.out_rows, column : column + p.out_columns]
            sums += self.kernels[..., tap].reshape(p.outputs, -1).astype(np.float64) @ seen.reshape(-1, sums.shape[1])
        return sums + 128 * self.bias[:, None]

    def _finish(self, sums: np.ndarray) -> np.ndarray:
        p = self.program
        if p.wide:
            return sums.astype(np.int64)
        values = np.clip(np.floor(sums * 2.0**p.shift / 128 + 0.5), -128, 127).astype(np.int64)
        if p.bit("POST", 26):
            return np.minimum(np.abs(values), 127)
        return np.maximum(values, 0) if p.bit("LCTRL0", 9) else values
