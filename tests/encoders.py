"""Writes events in each format that we read, from the formats' descriptions."""

import h5py
import numpy as np

from eetdeploy.events.stream import Events

SENSOR = (346, 260)


def events_of(*rows):
    """Rows of t, x, y and p."""
    return Events(*np.array(rows, np.int64).reshape(-1, 4).T)


def rows_of(events):
    return list(zip(*(column.tolist() for column in vars(events).values()), strict=True))


def structured(events, **types):
    array = np.zeros(len(events), [(name, types.get(name, "<i8")) for name in "xypt"])
    for name in "txyp":
        array[name] = getattr(events, name)
    return array


def aedat4(path, events):
    import faery

    packet = np.zeros(len(events), faery.EVENTS_DTYPE)
    packet["t"], packet["x"], packet["y"], packet["on"] = vars(events).values()
    node, attribute = faery.aedat.DescriptionNode, faery.aedat.DescriptionAttribute
    sizes = {"sizeX": attribute("int", SENSOR[0]), "sizeY": attribute("int", SENSOR[1])}
    track = node(
        "0",
        "/outInfo/0/",
        {"typeIdentifier": attribute("string", "EVTS")},
        [node("info", "/outInfo/0/info/", sizes, [])],
    )
    description = [node("outInfo", "/outInfo/", {}, [track])]
    with faery.aedat.Encoder(path, description, ("lz4", 1)) as encoder:
        for start in range(0, len(packet), 100):
            encoder.write(0, packet[start : start + 100])


def aedat2(path, events, extra=()):
    """`extra` are addresses of other kinds, put after each event."""
    header = b"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.davis.Davis346red\r\n#End Of ASCII Header\r\n"
    words = [[word, t % 2**32] for t, x, y, p in rows_of(events) for word in (y << 22 | x << 12 | p << 11, *extra)]
    path.write_bytes(header + np.array(words, ">u4").tobytes())


def aerdat(path, events):
    records = np.zeros(len(events), [("p", "u1"), ("y", "<u2"), ("x", "<u2"), ("t", "<u4")])
    records["p"], records["y"], records["x"], records["t"] = events.p, events.y, events.x, events.t % 2**32
    path.write_bytes(records.tobytes())


def _raw(path, version, words, dtype, header, more=""):
    text = f"% evt {version}\n% geometry {SENSOR[0]}x{SENSOR[1]}\n{more}% end\n" if header else ""
    path.write_bytes(text.encode() + np.array(words, dtype).tobytes())


def evt2(path, events, header=True):
    words = [[8 << 28 | (t >> 6) % 2**28, p << 28 | t % 64 << 22 | x << 11 | y] for t, x, y, p in rows_of(events)]
    _raw(path, "2.0", words, "<u4", header)


def evt21(path, events, header=True, legacy=False):
    words = []
    for t, x, y, p in rows_of(events):
        words += [[0, 8 << 28 | (t >> 6) % 2**28], [1 << x % 32, p << 28 | t % 64 << 22 | x // 32 * 32 << 11 | y]]
    _raw(
        path,
        "2.1",
        [word[::-1] for word in words] if legacy else words,
        "<u4",
        header,
        "% endianness legacy\n" * legacy,
    )


def evt3(path, events, header=True, extra=()):
    """As a camera does, it sends every step of the clock's upper half."""
    words, high = [], None
    for t, x, y, p in rows_of(events):
        words += [0x8000 | step % 4096 for step in range(t >> 12 if high is None else high + 1, (t >> 12) + 1)]
        words += [0x6000 | t % 4096, y, 0x2000 | p << 11 | x, *extra]
        high = t >> 12
    _raw(path, "3.0", words, "<u2", header)


def dat(path, events, header=True, kind=12):
    text = f"% Data file containing CD events.\n% Version 2\n% Width {SENSOR[0]}\n% Height {SENSOR[1]}\n"
    words = np.column_stack([events.t % 2**32, events.p << 28 | events.y << 14 | events.x]).astype("<u4")
    path.write_bytes((text.encode() + bytes([kind, 8]) if header else b"") + words.tobytes())


def hdf5_compound(path, events):
    with h5py.File(path, "w") as file:
        file["CD/events"] = structured(events, x="<u2", y="<u2", p="<i2")
        file["EXT_TRIGGER/events"] = np.zeros(3, [("p", "<i2"), ("t", "<i8"), ("id", "<i2")])
        file.attrs["geometry"] = "346x260"


def hdf5_columns(path, events):
    with h5py.File(path, "w") as file:
        file.update({"events/ts": events.t, "events/xs": events.x, "events/ys": events.y, "events/ps": events.p > 0})


def text(path, events, header="t,x,y,p\n", row="{t},{x},{y},{p}\n", **options):
    path.write_text(header + "".join(row.format(t=t, x=x, y=y, p=p) for t, x, y, p in rows_of(events)), **options)
