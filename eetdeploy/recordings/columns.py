"""Finds which column of a table is which, from its names or, without names, from its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eetdeploy.errors import InputError

ROLES = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps", "stamp"),
    "x": ("x", "xs", "col", "column", "cx", "xpos", "posx", "xcoordinate", "centerx", "centrex", "pupilx"),
    "y": ("y", "ys", "row", "cy", "ypos", "posy", "ycoordinate", "centery", "centrey", "pupily"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on"),
    "visible": ("visible",),
    "blink": ("blink", "close", "closed"),
}
UNITS = {
    "s": ("s", "sec", "secs", "seconds"),
    "ms": ("ms", "msec", "milliseconds"),
    "us": ("us", "µs", "μs", "usec", "microseconds"),
    "ns": ("ns", "nsec", "nanoseconds"),
}
FILLERS = ("px", "pixel", "pixels", "in")
# Orders that event files without names are known to have. "i" is a row number.
KNOWN_ORDERS = {4: ("txyp", "xypt", "xytp"), 5: ("itxyp",)}


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]
    time_unit: str | None = None


def _role_and_unit(name: str) -> tuple[str | None, str | None]:
    words = [word for word in re.findall(r"[^\W_]+", name.lower().partition("@")[0]) if word not in FILLERS]
    unit = next((unit for unit, spellings in UNITS.items() if len(words) > 1 and words[-1] in spellings), None)
    stem = "".join(words[:-1] if unit else words)
    return next((role for role, spellings in ROLES.items() if stem in spellings), None), unit


def roles_in(names: Sequence[str]) -> set[str]:
    return {role for role, _ in map(_role_and_unit, names) if role}


def by_names(names: Sequence[str], needed: Sequence[str]) -> Columns:
    meanings = [_role_and_unit(name) for name in names]
    places = {role: [place for place, (found, _) in enumerate(meanings) if found == role] for role in ROLES}
    for role in needed:
        # A column called just "y" wins over one called "row".
        places[role] = [place for place in places[role] if names[place].strip().lower() == role] or places[role]
        if len(places[role]) != 1:
            listing = ", ".join(repr(name[:20]) for name in names[:12])
            problem = "more than one" if places[role] else "none"
            raise InputError(f"{problem} of its columns ({listing}) is {role}; name them {', '.join(needed)}")
    return Columns({role: found[0] for role, found in places.items() if found}, meanings[places["t"][0]][1])


def by_values(rows: np.ndarray) -> Columns:
    """Of the known orders, the one in which polarity has two values and time runs forwards. x always precedes y."""

    def fits(order: str) -> bool:
        t, p = rows[:, order.index("t")].astype(float), rows[:, order.index("p")]
        return bool(np.isin(p, (-1, 0, 1)).all() and (np.diff(t) < 0).sum() <= len(t) // 20)

    fitting = list(filter(fits, KNOWN_ORDERS.get(rows.shape[1], ())))
    if len(fitting) != 1:
        raise InputError(
            f"its {rows.shape[1]} columns have no names, and their values do not settle the order; "
            "add a header, or pass the order, as in --columns t,x,y,p"
        )
    return Columns({role: fitting[0].index(role) for role in "txyp"})
