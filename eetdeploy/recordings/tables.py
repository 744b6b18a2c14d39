"""Events as a table: text, NumPy and HDF5. Columns are found by name, or else by their values."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.stream import Events
from eetdeploy.recordings.columns import Columns, by_names, by_values, roles_in
from eetdeploy.recordings.source import BLOCK_EVENTS, CutShort, Source
from eetdeploy.recordings.text_table import TextTable

log = logging.getLogger(__name__)

SAMPLE_ROWS = 2000
MAX_STORED_EVENTS = 10**10
MAX_RECORD_BYTES = 256
PLUGINS = {36559: "Prophesee's hdf5_ecf plugin", 32001: "the Blosc plugin of hdf5plugin", 32015: "the Zstandard plugin"}
Names = Sequence[str] | None


def _unnamed_columns(path: Path, sample: np.ndarray, given: Names) -> Columns:
    if given:
        if len(given) != sample.shape[1]:
            raise InputError(f"it has {sample.shape[1]} columns and --columns names {len(given)}; name each one")
        return by_names(given, "txyp")
    columns = by_values(sample)
    log.info(f"{path}: reading its unnamed columns as {', '.join(sorted('txyp', key=columns.places.__getitem__))}")
    return columns


def open_text(path: Path, given: Names = None) -> Source:
    table = TextTable.open(path)
    if table.names and not given:
        columns = by_names(table.names, "txyp")
    else:
        sample = np.zeros((0, table.width))
        with suppress(CutShort):
            sample = next(table.blocks(range(table.width)), sample)[:SAMPLE_ROWS]
        columns = _unnamed_columns(path, sample, given)

    def read() -> Iterator[Events]:
        for rows in table.blocks([columns.places[role] for role in "txyp"]):
            yield Events(*rows.T)

    return Source(read, time_unit=columns.time_unit)


@dataclass(frozen=True)
class _Layout:
    """For t, x, y and p: an array's name, and the field or column in it."""

    parts: tuple[tuple[str, Any], ...]
    time_unit: str | None


def _find_layout(path: Path, arrays: dict[str, Any], given: Names) -> _Layout:
    """One structured array, one matrix with a row per event, or four arrays side by side."""
    groups: dict[str, list[str]] = {}
    for name, array in arrays.items():
        if len(array.shape) == 1 and not array.dtype.names:
            groups.setdefault(name.rpartition("/")[0], []).append(name)
    candidates = {
        name: list(array.dtype.names) for name, array in arrays.items() if array.dtype.names and len(array.shape) == 1
    }
    candidates |= {f"{group}/": [name.rpartition("/")[2] for name in names] for group, names in groups.items()}
    named = [name for name, fields in candidates.items() if roles_in(fields) >= set("txyp")]
    found = named or [name for name, array in arrays.items() if len(array.shape) == 2 and array.shape[1] in (4, 5)]
    if len(found) != 1:
        problem = f"several sets of events ({', '.join(found[:5])})" if found else "no events"
        raise InputError(f"it holds {problem}; store one set, as fields, arrays or four columns t, x, y and p")
    name = found[0]
    columns = by_names(candidates[name], "txyp") if named else _unnamed_columns(path, arrays[name][:SAMPLE_ROWS], given)
    places = [columns.places[role] for role in "txyp"]
    if name.endswith("/"):
        return _Layout(tuple((groups[name[:-1]][place], None) for place in places), columns.time_unit)
    return _Layout(tuple((name, candidates[name][place] if named else place) for place in places), columns.time_unit)


def _array_source(path: Path, arrays_in: Callable[[ExitStack], dict[str, Any]], given: Names, **stated: Any) -> Source:
    with ExitStack() as stack:
        arrays = arrays_in(stack)
        layout = _find_layout(path, arrays, given)
        lengths = {arrays[name].shape[0] for name, _ in layout.parts}
    if len(lengths) > 1 or max(lengths) > MAX_STORED_EVENTS:
        raise InputError(f"its arrays differ in length, or claim more than {MAX_STORED_EVENTS:,} events; save it again")

    def read() -> Iterator[Events]:
        with ExitStack() as stack:
            arrays = arrays_in(stack)
            for start in range(0, max(lengths), BLOCK_EVENTS):
                blocks = {name: arrays[name][start : start + BLOCK_EVENTS] for name in dict(layout.parts)}
                whole = min(map(len, blocks.values()))
                yield Events(*(_column(blocks[name][:whole], key) for name, key in layout.parts))
                if whole < min(BLOCK_EVENTS, max(lengths) - start):
                    raise CutShort(f"it ends after {start + whole:,} of {max(lengths):,} events")

    return Source(read, time_unit=layout.time_unit, **stated)


def _column(block: np.ndarray, key: str | int | None) -> np.ndarray:
    return block if key is None else block[key] if isinstance(key, str) else block[:, key]


class _StoredArray:
    """A .npy array that is read in slices, so that it never has to fit in memory."""

    def __init__(self, open_file: Callable[[], IO[bytes]]) -> None:
        file = open_file()
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        self.shape, by_column, self.dtype = read_header(file)
        if self.dtype.hasobject or self.dtype.itemsize > MAX_RECORD_BYTES:
            raise InputError(
                "it holds pickled objects or long records, which are never loaded; save plain numeric arrays"
            )
        self._start = file.tell()
        # A transposed matrix lies column by column. Each column gets a reader, since going back in an archive is slow.
        columns = self.shape[1] if by_column and len(self.shape) == 2 and self.shape[1] <= 5 else 1
        self._files = [file, *(open_file() for _ in range(columns - 1))]

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, stop, _ = rows.indices(self.shape[0])
        row = np.dtype((self.dtype, self.shape[1:])) if len(self._files) == 1 and self.shape[1:] else self.dtype
        parts = []
        for number, file in enumerate(self._files):
            file.seek(self._start + (number * self.shape[0] + first) * row.itemsize)
            data = file.read((stop - first) * row.itemsize)
            parts.append(np.frombuffer(data, row, len(data) // row.itemsize))
        return parts[0] if len(parts) == 1 else np.column_stack([part[: len(parts[-1])] for part in parts])


def open_numpy(path: Path, given: Names = None) -> Source:
    def arrays_in(stack: ExitStack) -> dict[str, Any]:
        with path.open("rb") as file:
            archived = file.read(2) == b"PK"
        if not archived:
            return {"events": _StoredArray(lambda: stack.enter_context(path.open("rb")))}
        archive = stack.enter_context(zipfile.ZipFile(path))

        def member(name: str) -> IO[bytes]:
            return stack.enter_context(archive.open(name))

        return {name[:-4]: _StoredArray(partial(member, name)) for name in archive.namelist() if name.endswith(".npy")}

    return _array_source(path, arrays_in, given)


def open_hdf5(path: Path, given: Names = None) -> Source:
    def arrays_in(stack: ExitStack) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        file = stack.enter_context(h5py.File(path, "r"))
        file.visititems(lambda name, item: arrays.update({name: item} if getattr(item, "shape", None) else {}))
        for dataset in arrays.values():
            _check_readable(dataset)
        return arrays

    with h5py.File(path, "r") as file:
        attributes = {name.lower(): value for name, value in file.attrs.items()}
    sides = [attributes.get(name, "") for name in ("geometry", "sensor", "width", "height")]
    numbers = [int(number) for number in re.findall(r"\d+", " ".join(map(str, sides)))]
    return _array_source(path, arrays_in, given, sensor=(numbers[0], numbers[1]) if len(numbers) >= 2 else None)


def _check_readable(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for number in (settings.get_filter(index)[0] for index in range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            plugin = PLUGINS.get(number, f"the plugin for HDF5 filter {number}")
            raise InputError(f"{dataset.name} needs {plugin}; install it and set HDF5_PLUGIN_PATH, or use the RAW file")
    if dataset.size > BLOCK_EVENTS and not dataset.id.get_storage_size() and not dataset.is_virtual:
        raise InputError(f"{dataset.name} claims {dataset.size:,} values and holds none; save it again")
