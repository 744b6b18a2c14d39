"""Places buffers so that those alive at the same time do not overlap."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Lifetime:
    """`size` bytes from step `first` to step `last`, both included, at one offset in each of `memories`."""

    size: int
    first: int
    last: int
    memories: frozenset[int] = frozenset({0})

    def meets(self, other: "Lifetime") -> bool:
        return self.first <= other.last and other.first <= self.last and bool(self.memories & other.memories)


def allocate(buffers: Mapping[str, Lifetime]) -> dict[str, int]:
    """Offsets, multiples of four, from whichever of two strategies needs less memory.

    `buffers` are in the order in which they come alive. The first, a network's input, always lies at 0: the vendor's
    generator for the MAX78000 loads an input of more than 64 channels wrongly anywhere else.
    """
    first, *others = buffers
    largest_first = _first_fit(buffers, [first, *sorted(others, key=lambda name: -buffers[name].size)])
    return min(largest_first, _from_both_ends(buffers) or largest_first, key=lambda offsets: extent(buffers, offsets))


def extent(buffers: Mapping[str, Lifetime], offsets: Mapping[str, int]) -> int:
    return max(offsets[name] + _aligned(buffer.size) for name, buffer in buffers.items())


def _aligned(size: int) -> int:
    return (size + 3) // 4 * 4


def _gaps(buffers: Mapping[str, Lifetime], offsets: dict[str, int], name: str, top: int) -> list[tuple[int, int]]:
    """The lowest and highest offset at which a buffer fits, for each free stretch below `top`."""
    rivals = [other for other in offsets if buffers[other].meets(buffers[name])]
    spans = sorted((offsets[other], offsets[other] + _aligned(buffers[other].size)) for other in rivals)
    size, free, gaps = _aligned(buffers[name].size), 0, []
    for start, end in [*spans, (top, top)]:
        if start - free >= size:
            gaps.append((free, start - size))
        free = max(free, end)
    return gaps


def _first_fit(buffers: Mapping[str, Lifetime], order: list[str]) -> dict[str, int]:
    offsets: dict[str, int] = {}
    for name in order:
        offsets[name] = _gaps(buffers, offsets, name, 1 << 62)[0][0]
    return offsets


def _from_both_ends(buffers: Mapping[str, Lifetime]) -> dict[str, int] | None:
    """Aim at the busiest step's total, and push each buffer against an end. For a chain that always succeeds."""
    starts = {buffer.first for buffer in buffers.values()}
    top = max(sum(_aligned(b.size) for b in buffers.values() if b.first <= time <= b.last) for time in starts)
    offsets: dict[str, int] = {}
    for name in buffers:
        gaps = _gaps(buffers, offsets, name, top)
        if not gaps:
            return None
        lowest, highest = gaps[0][0], gaps[-1][1]
        offsets[name] = lowest if lowest <= top - _aligned(buffers[name].size) - highest else highest
    return offsets
