"""ST LIS3DH. Its high-resolution mode filters at a ninth of the rate; the FIFO keeps 10 bits."""

import time

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_G, Chip, nearest

_CTRL_REG5 = 0x24
_FIFO_CTRL_REG = 0x2E
_RATES = (1, 10, 25, 50, 100, 200, 400, 1344)
_RATE_CODES = (1, 2, 3, 4, 5, 6, 7, 9)


class Lis3dh(Chip):
    addresses = (0x18, 0x19)
    id_register, set_register = 0x0F, _CTRL_REG5
    data_register = 0x28 | 0x80  # the top bit makes the address advance, and wrap after Z
    ids = {0x33: "lis3dh"}
    fifo_restart = (_FIFO_CTRL_REG, 0x00), (_FIFO_CTRL_REG, 0x80)  # bypass, to empty it; stream

    def prepare(self, rate_hz: float) -> None:
        self.rate_hz = nearest(_RATES, rate_hz)
        # A step is 64 counts, and 4, 8, 16 or (not 32) 48 mg.
        self.scales = (64000 / (4, 8, 16, 48)[RANGES_G.index(self.range_g)],) * 3

    def report(self) -> "dict[str, float]":
        return {"step_g": 64 / self.scales[0]}

    def configure(self) -> None:
        self.set(0x20, _RATE_CODES[_RATES.index(self.rate_hz)] << 4 | 0x07)  # CTRL_REG1: three axes
        self.set(0x21, 0x00)  # CTRL_REG2: no high-pass filter
        self.set(0x23, RANGES_G.index(self.range_g) << 4 | 0x08)  # CTRL_REG4: the narrow filter
        self.set(_CTRL_REG5, 0x40)  # FIFO on
        time.sleep_ms(min(int(7000 / self.rate_hz), 300))  # the filter settles in 7 samples

    def waiting(self) -> int:
        source = self.get(0x2F)  # FIFO_SRC_REG
        return OVERRUN if source & 0x40 else source & 0x1F


create = Lis3dh
