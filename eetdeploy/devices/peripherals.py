"""Just enough of each chip's peripherals for its start-up code: registers keep their values, and get ready at once."""

from collections.abc import Callable
from dataclasses import dataclass

Status = Callable[[int], int]  # from what was written to what is read


def _follows(*pairs: tuple[int, int]) -> Status:
    """Each pair is an enable bit and the ready bit that follows it."""
    return lambda value: value | sum((value >> enable & 1) << ready for enable, ready in pairs)


def _always(bits: int) -> Status:
    return lambda value: value | bits


@dataclass(frozen=True, eq=False)
class Family:
    """The UART's registers are offsets from its base. It works once its first has all `uart_on` bits set."""

    status: dict[int, Status]
    uart_on: int
    uart_status: int
    uart_receive: int
    uart_transmit: int
    byte_waiting: int


_STM32_UART = {"uart_on": 0xD, "uart_status": 0x1C, "uart_receive": 0x24, "uart_transmit": 0x28, "byte_waiting": 0xE0}

FAMILIES = {
    "stm32u5": Family(
        {
            0x4602_0C00: _follows((24, 25)),  # RCC CR: the PLL
            0x4602_0C1C: _follows((0, 2), (1, 3)),  # RCC CFGR1: the clock switch
            0x4602_080C: _follows((16, 15), (18, 14)),  # PWR VOSR: the voltage range and the booster
            0x4602_083C: _always(1 << 15),  # PWR SVMSR
        },
        **_STM32_UART,
    ),
    "stm32h7": Family(
        {
            0x5802_4400: _follows((24, 25)),  # RCC CR: the PLL
            0x5802_4410: _follows((0, 3), (1, 4), (2, 5)),  # RCC CFGR: the clock switch
            0x5802_4804: _always(1 << 13),  # PWR CSR1
            0x5802_4818: _always(1 << 13),  # PWR D3CR
            0x5C00_1000: _always(0x2003 << 16),  # DBGMCU IDCODE: revision V
        },
        **_STM32_UART,
    ),
    "max78000": Family(
        {
            0x4000_0008: _follows((19, 27), (20, 28), (11, 13)),  # GCR CLKCTRL: two oscillators and the switch
            0x4002_A100: _always(1 << 16),  # ICC CTRL
            0x4004_2000: _follows((15, 19)),  # UART CTRL: the baud clock
        },
        uart_on=1 << 15,
        uart_status=0x04,
        uart_receive=0x20,
        uart_transmit=0x20,
        byte_waiting=0,
    ),
}
