"""What the reader of a format hands over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eetdeploy.events.stream import Events

BLOCK_EVENTS = 1 << 18
MAX_HEADER_BYTES = 16 << 20


class CutShort(Exception):
    """Raised by a reader after it has handed over every whole event."""


@dataclass(frozen=True)
class Source:
    """`read` gives the values as the file holds them. What the file does not state is None."""

    read: Callable[[], Iterator[Events]]
    sensor: tuple[int, int] | None = None
    time_unit: str | None = "us"
    hides_backward_steps: bool = False


@contextmanager
def panics_as_errors() -> Iterator[None]:
    """On some damaged files faery's Rust code panics, and a panic is no Exception, nor a class that can be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise RuntimeError(str(error)) from error


def records(path: Path, start: int, dtype: np.dtype, block: int = BLOCK_EVENTS) -> Iterator[np.ndarray]:
    """Records of one size, from byte `start` to the end of the file."""
    with path.open("rb") as file:
        file.seek(start)
        while data := file.read(block * dtype.itemsize):
            yield np.frombuffer(data, dtype, len(data) // dtype.itemsize)
            if left := len(data) % dtype.itemsize:
                raise CutShort(f"it ends with {left} bytes that are no whole event")


def header_lines(path: Path, mark: bytes, last: bytes) -> tuple[list[str], int]:
    """The lines of text that start with `mark`, up to the line `last`, and where the data begins."""
    lines, start = [], 0
    with path.open("rb") as file:
        while start < MAX_HEADER_BYTES and (line := file.readline(1 << 16)).startswith(mark):
            text = line.decode("latin-1")
            # Binary data can begin with the mark by chance.
            if not line.endswith(b"\n") or any(character < "\t" for character in text):
                break
            lines.append(text[1:].strip())
            start += len(line)
            if line.strip() == last:
                break
    return lines, start


class Clock:
    """Unwraps a counter of `bits` bits. A step of more than half its range is a wrap."""

    def __init__(self, bits: int) -> None:
        self._half = 1 << bits - 1
        self.last: int | None = None

    def unwrap(self, ticks: np.ndarray) -> np.ndarray:
        ticks = ticks.astype(np.int64)
        if len(ticks):
            before = int(ticks[0]) if self.last is None else self.last
            ticks = before + np.cumsum((np.diff(ticks, prepend=before) + self._half & 2 * self._half - 1) - self._half)
            self.last = int(ticks[-1])
        return ticks
