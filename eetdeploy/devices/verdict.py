"""The result of verifying an export."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Verdict:
    """What a device cannot tell stays None. Costs run from a window's events to its position, without the link."""

    ran_on: str
    windows: int = 0
    inferences: int = 0  # the windows that were not held
    mismatches: int = 0
    problems: list[str] = field(default_factory=list)
    instructions_mean: float | None = None
    instructions_max: int | None = None
    cycles_max: int | None = None
    accelerator_cycles: int | None = None
    time_ms_max: float | None = None
    clock_hz: int | None = None
    caches_on: bool | None = None
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    stack_bytes: int | None = None
    profile: list[dict[str, Any]] = field(default_factory=list)
    qdq: dict[str, float | None] | None = None
