"""Anything that runs the firmware and has a serial line to it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """What some work took. A device leaves at 0 what it cannot tell."""

    instructions: int = 0
    cycles: int = 0
    accelerator_cycles: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(*(mine - vars(other)[name] for name, mine in vars(self).items()))


class Device(ABC):
    name: str
    # Seconds to wait for an answer. An emulator notices a fault or a hang by itself, long before.
    patience = 120.0
    # How often to greet it. A board may still be starting, and then loses the first greetings.
    greetings = 1

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def read(self, seconds: float) -> bytes:
        """Whatever has arrived, or nothing after `seconds`. Raises CheckFailed if the firmware has died."""

    @abstractmethod
    def cost(self, ticks: int) -> Cost:
        """Of the work that the firmware has just timed at `ticks`."""

    @abstractmethod
    def close(self) -> None: ...
