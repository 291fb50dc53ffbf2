"""Analog Devices ADXL345. It filters at half the rate."""

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_G, Chip, nearest

_POWER_CTL = 0x2D
_FIFO_CTL = 0x38
_RATES = (6.25, 12.5, 25, 50, 100, 200, 400, 800, 1600, 3200)  # from code 6; I2C carries 800


class Adxl345(Chip):
    scales = (256, 256, 256)  # in every range
    addresses = (0x53, 0x1D)
    id_register, set_register = 0x00, _POWER_CTL
    ids = {0xE5: "adxl345"}
    fifo_restart = (_FIFO_CTL, 0x00), (_FIFO_CTL, 0x9F)  # bypass, which empties it; stream

    def prepare(self, rate_hz: float) -> None:
        self.rate_hz = nearest(_RATES, rate_hz)
        self.clip = 256 * self.range_g - 1

    def configure(self) -> None:
        self.set(_POWER_CTL, 0x00)  # standby
        self.set(0x2C, 6 + _RATES.index(self.rate_hz))  # BW_RATE
        self.set(0x31, 0x08 | RANGES_G.index(self.range_g))  # DATA_FORMAT: full resolution
        self.set(_POWER_CTL, 0x08)  # measure

    def waiting(self) -> int:
        entries = self.get(0x39) & 0x3F  # FIFO_STATUS
        return OVERRUN if entries >= 32 else entries

    def slice(self, block: memoryview) -> "list[memoryview]":
        return [block[6 * i : 6 * i + 6] for i in range(self.block)]

    def fetch(self, waiting: int) -> int:
        count = waiting if waiting < self.block else self.block
        for i in range(count):  # the FIFO moves on only when a transfer ends
            self.bus.readfrom_mem_into(self.address, 0x32, self.views[i])  # DATAX0
        return count


create = Adxl345
