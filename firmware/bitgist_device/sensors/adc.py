"""Analogue pins. Counts run from -32768 at ground to 32767 at the top of the ADC's range."""

from bitgist_device.sensors import Sensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Adc(Sensor):
    name = "adc"
    clip = 32752  # the last step of 12 bits

    def __init__(self, settings: "dict[str, Any]", board: "Any") -> None:
        self._pins, self._board = settings["adc_pins"], board
        self.names = tuple("adc%s" % pin for pin in self._pins)
        self.units, self.scales = ("counts",) * len(self._pins), (1,) * len(self._pins)
        self.rate_hz = settings["rate_hz"]

    def start(self) -> None:
        self._inputs = []
        for pin in self._pins:
            try:
                self._inputs.append(self._board.adc(pin))
            except ValueError:
                raise OSError("pin %s has no ADC" % pin)

    def read(self, block: bytearray) -> int:
        at = 0
        for analogue in self._inputs:
            level = analogue.read_u16()
            block[at] = level & 0xFF
            block[at + 1] = level >> 8 ^ 0x80
            at += 2
        return 1


create = Adc
