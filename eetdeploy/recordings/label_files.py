"""Label files: PoliMi's JSON, the lines of 3ET+, EV-Eye's annotator tables, and plain times and positions."""

import csv
import json
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.label_sources import SOURCE_NAMES, WITHOUT_LABEL, Source
from eetdeploy.files import reading
from eetdeploy.recordings.columns import by_names
from eetdeploy.recordings.labels import Labels
from eetdeploy.recordings.source import CutShort
from eetdeploy.recordings.text_table import TextTable, open_text
from eetdeploy.recordings.times import to_microseconds

log = logging.getLogger(__name__)

MAX_LABEL_BYTES = 256 << 20
PERIOD_3ET_US = 10_000
LINE_3ET = re.compile(r"\(" + r'[\s",;]+'.join([r"\s*(-?[\d.]+)"] * 3) + r"\s*\)")
NOWHERE = (np.nan, np.nan)
Row = tuple[float, float, float, bool]  # microseconds, x, y, visible


def read_labels(path: Path, time_unit: str | None = None) -> Labels:
    """The kind of file is told from its content. `time_unit` applies to a plain table whose header names none."""
    with reading(path, "give a table with the columns t, x and y", csv.Error):
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise InputError(f"it is larger than {MAX_LABEL_BYTES >> 20} MiB, the limit for labels")
        with open_text(path) as file:
            text = file.read()
        if text.lstrip().startswith("{"):
            rows = _polimi(text)
        elif LINE_3ET.search(text[:4096]):
            rows = _three_et(text)
        elif "region_shape_attributes" in text[:4096].lower():
            rows = _ev_eye(text)
        elif text.strip():
            return _plain(path, time_unit)
        else:
            rows = []
        return _checked(np.array(rows, float).reshape(-1, 4))


def _checked(rows: np.ndarray, stated: np.ndarray | None = None) -> Labels:
    """A row with neither a position nor a mark of a blink says nothing, unless its `stated` source says just that."""
    kept = labelled = np.isfinite(rows[:, 1:3]).all(axis=1) | (rows[:, 3] == 0)
    source = None
    if stated is not None:
        labelled = labelled & (stated != Source.REJECTED)
        kept = labelled | np.isin(stated, WITHOUT_LABEL)
        source = np.where(labelled & ~(stated > Source.NONE), Source.IMPORTED, np.nan_to_num(stated)).astype(np.uint8)
    if not labelled.any():
        raise InputError("it holds no label")
    order = np.flatnonzero(kept)[np.argsort(rows[kept, 0], kind="stable")]
    rows, visible = rows[order], (labelled & (rows[:, 3] != 0))[order]
    center = np.where(visible[:, None], rows[:, 1:3], np.nan)
    return Labels(to_microseconds(rows[:, 0], "us"), center, visible, None if source is None else source[order])


def _polimi(text: str) -> list[Row]:
    """Most entries in a blink have a centre too, which is not trusted."""
    rows = []
    for time, entry in json.loads(text).items():
        x, y = entry.get("eye_center") or NOWHERE
        rows.append((float(time), x, y, entry["blink_status"] == "NO_BLINK"))
    return rows


def _three_et(text: str) -> list[Row]:
    """Line k is about the 10 ms that start at k * 10 ms."""
    rows: list[Row] = []
    for number, line in enumerate(text.splitlines(), 1):
        if found := LINE_3ET.search(line):
            x, y, closed = map(float, found.groups())
            rows.append(((len(rows) + 0.5) * PERIOD_3ET_US, x, y, not closed))
        elif "(" in line or (rows and any(map(str.isalnum, line))):
            raise InputError(
                f"line {number} is not of the form (x, y, close); repair it, since a line's place is its time"
            )
    return rows


def _ev_eye(text: str) -> list[Row]:
    """A frame's name ends in its time, and its first region is the pupil."""
    lines = text.splitlines()
    first = next(number for number, line in enumerate(lines) if "region_shape_attributes" in line.lower())
    separator = max(",;\t", key=lines[first].count)
    names = [name.strip(' "') for name in lines[first].lower().split(separator)]
    rows, table = [], csv.DictReader(lines[first + 1 :], names, delimiter=separator, skipinitialspace=True)
    for entry in table:
        try:
            shape = json.loads(entry["region_shape_attributes"] or "{}")
            if "cx" in shape and float(entry["region_id"]) == 0:
                rows.append((float(Path(entry["filename"]).stem.rpartition("_")[2]), shape["cx"], shape["cy"], True))
        except ValueError:
            number = first + 1 + table.line_num
            raise InputError(
                f"line {number} is not a frame's name and an ellipse; export the annotations again"
            ) from None
    return rows


def _plain(path: Path, time_unit: str | None) -> Labels:
    table = TextTable.open(path)
    if table.names is None:
        raise InputError("its columns have no names, so their order is not clear; add a header line such as t_us,x,y")
    columns = by_names(table.names, "txy")
    roles: list[str] = [role for role in ("t", "x", "y", "visible", "blink") if role in columns.places]
    places = [columns.places[role] for role in roles]
    if "source" in (names := [name.lower() for name in table.names]):
        roles, places = [*roles, "source"], [*places, names.index("source")]
        table = replace(table, vocabularies={places[-1]: SOURCE_NAMES})
    blocks = [np.zeros((0, len(roles)))]
    try:
        blocks.extend(table.blocks(places, allow_gaps=places[1:]))
    except CutShort as cut:
        log.warning(f"Warning: {path} is cut short: {cut}")
    values = dict(zip(roles, np.concatenate(blocks).T, strict=True))
    hidden = np.zeros(len(values["t"]), bool) | (values.get("visible", 1) == 0) | (values.get("blink", 0) > 0)
    t = to_microseconds(values["t"], columns.time_unit or time_unit)
    if proposed := np.count_nonzero(values.get("source") == Source.PROPOSED):
        # A slip of the keyboard must not pass a proposal off as imported.
        if (unknown := np.isnan(values["source"])).any():
            raise InputError(f"its source at {t[unknown][0]} us is unknown; write one of {', '.join(SOURCE_NAMES)}")
        log.warning(f"Warning: {proposed:,} labels in {path} are unreviewed proposals")
    return _checked(np.column_stack([t, values["x"], values["y"], ~hidden]), values.get("source"))
