"""A real board."""

import serial

from eetdeploy.devices.device import Cost, Device
from eetdeploy.errors import CheckFailed, InputError


class SerialBoard(Device):
    patience = 5.0
    greetings = 4

    def __init__(self, port: str, baud: int) -> None:
        self.name = f"the board on {port}"
        try:
            self._port = serial.Serial(port, baud, write_timeout=self.patience)
        except (serial.SerialException, ValueError) as error:
            raise InputError(f"--port {port}: {error}; `python -m serial.tools.list_ports` lists the ports") from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except OSError as error:
            raise self._lost(error) from error

    def read(self, seconds: float) -> bytes:
        try:
            self._port.timeout = seconds
            return self._port.read(self._port.in_waiting or 1)
        except OSError as error:
            raise self._lost(error) from error

    def _lost(self, error: OSError) -> CheckFailed:
        return CheckFailed(f"{self.name} was lost ({error}); check the cable")

    def cost(self, ticks: int) -> Cost:
        return Cost(cycles=ticks)

    def close(self) -> None:
        self._port.close()
