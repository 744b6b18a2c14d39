"""Files from iniVation's cameras: AEDAT 4 and 2, and the DAVIS dump of Angelopoulos et al."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.stream import Events
from eetdeploy.recordings.source import Clock, CutShort, Source, header_lines, panics_as_errors, records

DAVIS346 = (346, 260)
CHIPS = {"davis346": DAVIS346, "davis240": (240, 180), "davis640": (640, 480), "dvs128": (128, 128)}
AEDAT2_RECORD = np.dtype([("address", ">u4"), ("t", ">u4")])
AERDAT_RECORD = np.dtype([("p", "u1"), ("y", "<u2"), ("x", "<u2"), ("t", "<u4")])


def open_aedat4(path: Path) -> Source:
    from faery import aedat

    with panics_as_errors(), aedat.Decoder(path) as decoder:
        tracks = [track for track in decoder.tracks() if track.data_type == "events"]
    if len(tracks) != 1:
        raise InputError(f"it has {len(tracks)} tracks of events; export the one that you want to a file of its own")

    def read() -> Iterator[Events]:
        try:
            with panics_as_errors(), aedat.Decoder(path) as decoder:
                for track, packet in decoder:
                    if track.id == tracks[0].id and isinstance(packet, np.ndarray):
                        yield Events(packet["t"], packet["x"], packet["y"], packet["on"])
        except RuntimeError as error:
            raise CutShort(f"a packet is incomplete or damaged ({error})") from error

    return Source(read, tracks[0].dimensions)


def open_aedat2(path: Path) -> Source:
    """Coordinates are the stored addresses. jAER shows a DAVIS as `--flip xy` does."""
    lines, start = header_lines(path, b"#", b"#End Of ASCII Header")
    if lines and lines[0].startswith("!AER-DAT") and not lines[0].startswith("!AER-DAT2"):
        raise InputError(f"it is {lines[0][1:]}, and only versions 2 and 4 can be read; convert it with DV or jAER")
    named = re.search("|".join(CHIPS), " ".join(line for line in lines if line.startswith("AEChip")).lower())
    chip = named[0] if named else None

    def read() -> Iterator[Events]:
        clock = Clock(32)
        for block in records(path, start, AEDAT2_RECORD):
            address = block["address"].astype(np.uint32)
            if chip == "dvs128":
                is_event, x, y, p = address < 1 << 15, address >> 1 & 0x7F, address >> 8 & 0x7F, ~address & 1
            else:
                # Bit 31 marks samples of images and of the IMU, and bit 10 an external input.
                is_event, x, y, p = address & 0x8000_0400 == 0, address >> 12 & 0x3FF, address >> 22, address >> 11 & 1
            yield Events(clock.unwrap(block["t"][is_event]), x[is_event], y[is_event], p[is_event])

    return Source(read, CHIPS.get(chip or ""))


def open_aerdat(path: Path) -> Source:
    def read() -> Iterator[Events]:
        clock = Clock(32)
        for block in records(path, 0, AERDAT_RECORD):
            yield Events(clock.unwrap(block["t"]), block["x"], block["y"], block["p"])

    return Source(read, DAVIS346)
