"""The ADXL345 over four-wire SPI, which carries its 1,600 and 3,200 Hz."""

import sys
import time

from machine import SPI, Pin

from bitgist_device.hints import Any
from bitgist_device.sensors.adxl345 import Adxl345

_READ_SEVERAL = 0xC0


class SpiRegisters:
    """Takes the calls of an I2C bus."""

    def __init__(self, spi: "Any", select: "Any") -> None:
        self._spi, self._select, self._command = spi, select, bytearray(1)

    def readfrom_mem_into(self, address: int, register: int, buffer: "Any") -> None:
        self._transfer(register | _READ_SEVERAL, buffer)

    def writeto_mem(self, address: int, register: int, data: "Any") -> None:
        self._transfer(register, data)

    def _transfer(self, command: int, buffer: "Any") -> None:
        self._command[0] = command
        self._select(0)
        self._spi.write(self._command)
        if command & _READ_SEVERAL:
            self._spi.readinto(buffer)
        else:
            self._spi.write(buffer)
        self._select(1)
        time.sleep_us(5)  # for the FIFO to move on


class Adxl345Spi(Adxl345):
    address = 0

    def open_spi(self, pins: "dict[str, Any]") -> "Any":
        if sys.platform == "pyboard":  # each bus has its own pins, and refuses to be told them
            return SPI(1 if self._settings["sck"] == "X6" else 2, 4_000_000, polarity=1, phase=1)
        return SPI(1, 4_000_000, polarity=1, phase=1, **pins)

    def connect(self) -> str:
        try:
            select = Pin(self._settings["cs"], Pin.OUT, value=1)
            pins = {name: Pin(self._settings[name]) for name in ("sck", "mosi", "miso")}
            self.bus = SpiRegisters(self.open_spi(pins), select)
        except ValueError as error:
            raise OSError("the SPI pins do not suit this board: %s" % error)
        found = self.get(self.id_register)
        if found not in self.ids:
            raise OSError("no adxl345 answers on SPI: the id reads %s" % hex(found))
        return self.name


def create(settings: "dict[str, Any]", board: "Any") -> Adxl345Spi:
    if sys.platform == "rp2":
        from bitgist_device.sensors.rp2_adxl345 import RingAdxl345

        return RingAdxl345(settings, board)
    return Adxl345Spi(settings, board)
