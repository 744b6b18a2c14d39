"""A recording of any format, as a stream of checked events."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from csv import Error as CsvError
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.stream import Events, gathered
from eetdeploy.files import reading
from eetdeploy.recordings.formats import find_format, open_source
from eetdeploy.recordings.geometry import Orientation, Size
from eetdeploy.recordings.layouts import identify
from eetdeploy.recordings.source import BLOCK_EVENTS, CutShort
from eetdeploy.recordings.times import MICROSECONDS, to_microseconds

MAX_SIDE = 4096
# What archives, tables and the headers of NumPy files raise when they are damaged.
LIBRARY_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, CsvError, TokenError, SyntaxError)


@dataclass
class Faults:
    """What one pass over a recording has left out."""

    stray: int = 0
    cut_short: str | None = None


class Recording:
    """A camera file or a table of events. The options are those of the command line."""

    def __init__(
        self,
        path: Path | str,
        input_format: str | None = None,
        sensor: Size | None = None,
        time_unit: str | None = None,
        flip: str = "",
        rotate: int = 0,
        columns: Sequence[str] | None = None,
    ) -> None:
        self.path, self.orientation = Path(path), Orientation(flip, rotate)
        if (
            flip not in ("", "x", "y", "xy")
            or rotate not in (0, 90, 180, 270)
            or time_unit not in (None, *MICROSECONDS)
        ):
            raise InputError("flip is x, y or xy; rotate is 0, 90, 180 or 270; time_unit is s, ms, us or ns")
        self.layout, self.faults = identify(self.path), Faults()
        with self.blamed():
            if self.path.is_dir():
                raise InputError("it is a folder; name one recording in it")
            self.format = find_format(self.path, input_format)
            self.source = open_source(self.path, self.format, columns)
            self.time_unit = self.source.time_unit or time_unit
            self.stored_sensor = self.source.sensor or sensor or self.layout.sensor
            self._check_sensor(sensor)

    def blamed(self) -> AbstractContextManager[None]:
        """Errors in this block name the file."""
        return reading(self.path, "check the file, and --input-format", *LIBRARY_ERRORS)

    def _check_sensor(self, asked: Size | None) -> None:
        stored = self.stored_sensor
        if stored and asked and stored != tuple(asked):
            raise InputError(f"its sensor is {stored[0]}x{stored[1]}, not {asked[0]}x{asked[1]}; leave --sensor out")
        if stored and not all(0 < side <= MAX_SIDE for side in stored):
            raise InputError(f"its sensor is {stored[0]}x{stored[1]}; each side must be 1 to {MAX_SIDE}")
        if self.orientation and not stored:
            raise InputError("flipping or turning it needs the sensor's size; add --sensor WxH")

    @property
    def sensor(self) -> Size | None:
        """Width and height after any turn, or None if nothing states them."""
        return self.stored_sensor and self.orientation.size(self.stored_sensor)

    def batches(self, any_time_unit: bool = False) -> Iterator[Events]:
        """The events on the sensor, a part at a time. `any_time_unit` lets fractional times pass as they are."""
        self.faults, off_values = Faults(), set[int]()
        with self.blamed():
            for raw in gathered(self._whole_events(), BLOCK_EVENTS // 2):
                keep_times = any_time_unit and self.time_unit is None
                t = raw.t if keep_times else to_microseconds(raw.t, self.time_unit)
                yield self._on_sensor(Events(t, raw.x, raw.y, _polarity(raw.p, off_values)))

    def _whole_events(self) -> Iterator[Events]:
        try:
            yield from self.source.read()
        except CutShort as cut:
            self.faults.cut_short = str(cut)

    def _on_sensor(self, events: Events) -> Events:
        width, height = self.stored_sensor or (MAX_SIDE, MAX_SIDE)
        for name, values in (("x", events.x), ("y", events.y)):
            if values.dtype.kind == "f" and (broken := values[values != np.floor(values)]).size:
                raise InputError(f"{name} holds {broken[0]}, which is no whole pixel; check the order of its columns")
        if min(events.x.min(), events.y.min()) < 0 or events.x.max() >= width or events.y.max() >= height:
            inside = (events.x >= 0) & (events.x < width) & (events.y >= 0) & (events.y < height)
            self.faults.stray += len(events) - int(inside.sum())
            events = events[inside]
        x, y = self.orientation.apply(events.x.astype(np.uint16), events.y.astype(np.uint16), (width, height))
        return Events(events.t, x, y, events.p)


def _polarity(values: np.ndarray, off_values: set[int]) -> np.ndarray:
    """0 and 1, or -1 and 1, but not both in one file."""
    on = values == 1
    if values.dtype.kind != "b":
        counts = {off: np.count_nonzero(values == off) for off in (0, -1)}
        off_values.update(off for off, count in counts.items() if count)
        if sum(counts.values()) + np.count_nonzero(on) < len(values) or len(off_values) > 1:
            seen = ", ".join(f"{value:g}" for value in np.unique([*off_values, *np.unique(values)[:5]]))
            raise InputError(f"its polarity has the values {seen}; it must be 0 and 1, -1 and 1, or false and true")
    return on.view(np.uint8)
