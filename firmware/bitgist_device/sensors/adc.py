"""Analogue pins. Counts run from -32768 at ground to 32767 at the top of the ADC's range."""

import sys

from bitgist_device.hints import Any
from bitgist_device.sensors import Sensor

_SLOWEST_DMA_HZ = 20  # below this, polling costs less than a ring's heap is worth


class Adc(Sensor):
    """Read by DMA on an RP2040 or RP2350, as long as nothing else reads the ADC; else polled."""

    name = "adc"
    clip = 32752  # the last step of 12 bits

    def __init__(self, settings: "dict[str, Any]", board: "Any") -> None:
        self._pins, self._board = settings["adc_pins"], board
        self.names = tuple("adc%s" % pin for pin in self._pins)
        self.units, self.scales = ("counts",) * len(self._pins), (1,) * len(self._pins)
        self.rate_hz = settings["rate_hz"]
        self._ring: Any = None
        self.prefers_dma = (
            sys.platform == "rp2"
            and self.rate_hz >= _SLOWEST_DMA_HZ
            and len(set(self._pins) & {26, 27, 28, 29}) == len(self._pins)
        )
        if self.prefers_dma:
            self.block = 64

    def stop(self) -> None:
        if self._ring:
            self._ring.stop()
        self._ring, self.fifo = None, False

    def start(self) -> None:
        self.stop()
        self._inputs = []
        for pin in self._pins:
            try:
                self._inputs.append(self._board.adc(pin))
            except ValueError:
                raise OSError("pin %s has no ADC" % pin)
        if self.supervised and self.prefers_dma:
            try:
                from bitgist_device.sensors.rp2_levels import Levels

                self._ring = Levels(self._pins, self.rate_hz)
                self._ring.start()
                self.fifo, self.depth = True, self._ring.depth
            except (ImportError, ValueError, AttributeError, OSError):
                self.stop()  # this MicroPython has no DMA, none to spare, or no viper

    def read(self, block: bytearray) -> int:
        # With one more local, each call would search the heap for its frame.
        if self._ring:
            if self._ring.is_disturbed():
                self.prefers_dma = False
                raise OSError("other code reads the ADC, so it is polled from now on")
            count: int = self._ring.read(block, self.block)
            self.lost = self._ring.lost
            return count
        for index in range(len(self._inputs)):
            level = self._inputs[index].read_u16()
            block[2 * index] = level & 0xFF
            block[2 * index + 1] = level >> 8 ^ 0x80
        return 1


create = Adc
