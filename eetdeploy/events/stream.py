"""Events in the order they arrived."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Events:
    """Four arrays of one length. Past a file's reader, `t` is in microseconds and `p` is 1 for ON and 0 for OFF."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, which: Any) -> "Events":
        return Events(self.t[which], self.x[which], self.y[which], self.p[which])

    @staticmethod
    def join(parts: Sequence["Events"]) -> "Events":
        if len(parts) == 1:
            return parts[0]
        return Events(*(np.concatenate([getattr(part, name) for part in parts]) for name in "txyp"))


def gathered(parts: Iterable[Events], at_least: int) -> Iterator[Events]:
    """Small parts joined, so that the work per part is spread over many events."""
    waiting: list[Events] = []
    count = 0
    for part in filter(len, parts):
        waiting.append(part)
        count += len(part)
        if count >= at_least:
            yield Events.join(waiting)
            waiting, count = [], 0
    if waiting:
        yield Events.join(waiting)
