"""Which reader a file needs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from eetdeploy.errors import InputError
from eetdeploy.recordings import inivation, prophesee, tables
from eetdeploy.recordings.source import Source

BINARY: dict[str, Callable[[Path], Source]] = {
    "aedat4": inivation.open_aedat4,
    "aedat2": inivation.open_aedat2,
    "aerdat": inivation.open_aerdat,
    "evt2": partial(prophesee.open_evt, version="evt2"),
    "evt21": prophesee.open_evt21,
    "evt3": partial(prophesee.open_evt, version="evt3"),
    "dat": prophesee.open_dat,
}
TABLES = {"hdf5": tables.open_hdf5, "numpy": tables.open_numpy, "csv": tables.open_text}
ALIASES = {"evt2.0": "evt2", "evt2.1": "evt21", "evt3.0": "evt3", "h5": "hdf5", "npy": "numpy", "npz": "numpy"}
ALIASES |= {"txt": "csv", "text": "csv"}
MAGIC = {b"#!AER-DAT4": "aedat4", b"#!AER-DAT": "aedat2", b"\x89HDF": "hdf5", b"\x93NUMPY": "numpy"}
# For files that start with nothing certain. RAW and DAT must say what they are.
BY_SUFFIX = {".aerdat": "aerdat", ".npz": "numpy", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}
SUFFIXES = (*BY_SUFFIX, ".aedat", ".aedat4", ".raw", ".dat", ".h5", ".hdf5", ".npy")


def find_format(path: Path, asked: str | None) -> str:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError("it is empty; record or copy it again")
    stated = next((name for magic, name in MAGIC.items() if start.startswith(magic)), None)
    stated = stated or prophesee.stated_format(path)
    asked = asked and ALIASES.get(asked.lower(), asked.lower())
    if asked and asked not in BINARY | TABLES:
        raise InputError(f"--input-format {asked} is not known; choose from {', '.join(BINARY | TABLES)}")
    if asked and stated and asked != stated:
        raise InputError(f"its header says {stated}, not --input-format {asked}; leave that option out")
    if found := asked or stated or BY_SUFFIX.get(path.suffix.lower()):
        return found
    raise InputError(f"no header says what it is; name it with --input-format: {', '.join(BINARY | TABLES)}")


def open_source(path: Path, name: str, columns: Sequence[str] | None) -> Source:
    return TABLES[name](path, columns) if name in TABLES else BINARY[name](path)
