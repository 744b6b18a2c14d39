"""Prophesee's RAW and DAT files. faery decodes EVT2 and EVT3. It lacks EVT2.1, and DAT's older event type."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.stream import Events
from eetdeploy.recordings.source import BLOCK_EVENTS, Clock, CutShort, Source, header_lines, panics_as_errors, records

# No encoding has more than 11 bits per coordinate.
LARGEST_SENSOR = (2048, 2048)
ENCODINGS = {"2": "evt2", "20": "evt2", "21": "evt21", "3": "evt3", "30": "evt3"}
DAT_RECORD = np.dtype([("t", "<u4"), ("word", "<u4")])
DAT_PIXEL_EVENTS = (0, 12)
TIME_HIGH = 8


def _header(path: Path) -> tuple[str, int]:
    lines, start = header_lines(path, b"%", b"% end")
    return "\n".join(lines).lower(), start


def _sensor(header: str) -> tuple[int, int] | None:
    width, height = (re.search(rf"\b{side}[= ](\d+)", header) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    geometry = re.search(r"^geometry (\d+)x(\d+)", header, re.MULTILINE)
    return (int(geometry[1]), int(geometry[2])) if geometry else None


def stated_format(path: Path) -> str | None:
    """What the header says, if there is one that does."""
    header, _ = _header(path)
    if version := re.search(r"^(?:evt |format evt)([\d.]+)", header, re.MULTILINE):
        if (encoding := ENCODINGS.get(version[1].replace(".", ""))) is None:
            raise InputError(
                f"it is EVT {version[1]}, and only 2.0, 2.1 and 3.0 can be read; convert it to one of them"
            )
        return encoding
    return "dat" if re.search("^data file containing", header, re.MULTILINE) else None


def open_evt(path: Path, version: Literal["evt2", "evt3"]) -> Source:
    from faery import evt

    header, start = _header(path)

    def read() -> Iterator[Events]:
        with panics_as_errors(), evt.Decoder(path, LARGEST_SENSOR, version) as decoder:
            for packet in decoder:
                if (events := packet.get("events")) is not None:
                    yield Events(events["t"], events["x"], events["y"], events["on"])
        if left := (path.stat().st_size - start) % (4 if version == "evt2" else 2):
            raise CutShort(f"it ends with {left} bytes that are no whole event")

    return Source(read, _sensor(header), hides_backward_steps=True)


def open_evt21(path: Path) -> Source:
    """A word has its type in bits 63:60. A pixel word holds 6 bits of time, x, y, and a mask of 32 pixels from x on."""
    header, start = _header(path)
    halves_swapped = re.search("endianness[= ]legacy", header)

    def read() -> Iterator[Events]:
        clock = Clock(28)
        for words in records(path, start, np.dtype(("<u4", 2)), BLOCK_EVENTS // 8):
            mask, head = words.T[::-1] if halves_swapped else words.T
            is_time = head >> 28 == TIME_HIGH
            # Pixels before the first time word have no time, so they are left out.
            earlier = -1 if clock.last is None else clock.last
            high = np.concatenate([[earlier], clock.unwrap(head[is_time] & 0x0FFF_FFFF)])[np.cumsum(is_time)]
            pixels = np.flatnonzero((head >> 28 <= 1) & (high >= 0))
            word, bit = np.divmod(np.flatnonzero(np.unpackbits(mask[pixels].view(np.uint8), bitorder="little")), 32)
            head, high = head[pixels[word]], high[pixels[word]]
            yield Events(high << 6 | head >> 22 & 63, (head >> 11 & 0x7FF) + bit, head & 0x7FF, head >> 28)

    return Source(read, _sensor(header))


def open_dat(path: Path) -> Source:
    header, start = _header(path)
    if header:
        with path.open("rb") as file:
            file.seek(start)
            kind = file.read(2)
        if len(kind) == 2 and (kind[0] not in DAT_PIXEL_EVENTS or kind[1] != DAT_RECORD.itemsize):
            raise InputError(
                f"it holds records of type {kind[0]} and {kind[1]} bytes; give the DAT file of the CD events"
            )
        if re.search("^version [01]$", header, re.MULTILINE):
            raise InputError("it is a DAT file older than version 2; convert it with Prophesee's tools")
        start += 2

    def read() -> Iterator[Events]:
        clock = Clock(32)
        for block in records(path, start, DAT_RECORD):
            word = np.ascontiguousarray(block["word"])
            yield Events(clock.unwrap(block["t"]), word & 0x3FFF, word >> 14 & 0x3FFF, word >> 28)

    return Source(read, _sensor(header))
