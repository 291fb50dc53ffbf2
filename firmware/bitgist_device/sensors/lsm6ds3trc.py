"""ST LSM6DS3TR-C, LSM6DSL and LSM6DSM. The accelerometer filters at half the rate."""

import time

from micropython import const

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_DPS, TURNS_FIRST, Chip, nearest

_FIFO_CTRL5 = const(0x0A)
_CTRL1_XL = const(0x10)
_CTRL3_C = const(0x12)
_FULL_WORDS = const(2048 - 18)  # it must not spill between counting and reading it

_RATES = (12.5, 26, 52, 104, 208, 416, 833)  # from code 1; I2C cannot carry the faster ones
_RANGES_G = (2, 16, 4, 8)  # in the order of their codes


class Lsm6ds3trc(Chip):
    names, units = TURNS_FIRST
    addresses = (0x6A, 0x6B)
    id_register, data_register, set_register = 0x0F, 0x3E, _CTRL1_XL
    ids = {0x6A: "lsm6ds3trc"}

    def prepare(self, rate_hz: float) -> None:
        self.rate_hz = nearest(_RATES, rate_hz)
        self._code = 1 + _RATES.index(self.rate_hz)
        self.scales = (2000 / 0.07 / self.range_dps,) * 3 + (32768 / self.range_g,) * 3
        self._status = bytearray(3)

    def configure(self) -> None:
        self.set(_CTRL3_C, 0x01)  # reset
        time.sleep_ms(1)
        self.set(_CTRL3_C, 0x44)  # the FIFO needs whole values, and addresses that advance
        self.set(0x08, 0x09)  # FIFO_CTRL3: every sample of both sensors
        self.set(0x11, self._code << 4 | RANGES_DPS.index(self.range_dps) << 2)  # CTRL2_G
        self.set(_CTRL1_XL, self._code << 4 | _RANGES_G.index(self.range_g) << 2)
        time.sleep_ms(70 + int(3000 / self.rate_hz))  # the gyroscope spins up and settles

    def restart_fifo(self) -> None:
        self.set(_FIFO_CTRL5, self._code << 3)  # bypass, which empties it
        self.set(_FIFO_CTRL5, self._code << 3 | 0x06)  # continuous
        self._first = True

    def waiting(self) -> int:
        """Words have no tags, but the status tells which of a sample's six comes next."""
        status = self._status
        self.bus.readfrom_mem_into(self.address, 0x3A, status)  # FIFO_STATUS1
        words = (status[1] & 7) << 8 | status[0]
        if status[1] & 0x40 or words > _FULL_WORDS or (words and status[2]):
            return OVERRUN
        if self._first and words >= 6:  # the first sample after a change of mode is not valid
            self._first = False
            self.fetch(1)
            words -= 6
        return words // 6


create = Lsm6ds3trc
