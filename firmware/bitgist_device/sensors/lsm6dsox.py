"""ST LSM6DSOX and LSM6DSO. The accelerometer filters at half the rate, the gyroscope at a third."""

import struct
import time

from micropython import const

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_DPS, SIX_AXES, SIX_UNITS, Chip, nearest
from bitgist_shared.messages import TWIN

_FIFO_CTRL4 = const(0x0A)
_CTRL1_XL = const(0x10)
_CTRL3_C = const(0x12)
_GYROSCOPE = const(1)
_ACCELEROMETER = const(2)

_RATES = (12.5, 26, 52, 104, 208, 416, 833)  # from code 1; I2C cannot carry the faster ones


class Lsm6dsox(Chip):
    names, units = SIX_AXES, SIX_UNITS
    addresses = (0x6A, 0x6B)
    id_register, set_register = 0x0F, _CTRL1_XL
    ids = {0x6C: "lsm6dsox"}
    fifo_restart = (_FIFO_CTRL4, 0x00), (_FIFO_CTRL4, 0x06)  # bypass, which empties it; continuous
    ranges_g = (2, 16, 4, 8)  # in the order of their codes
    twin, twins_gravity = "lsm6dso32", 0.5  # it gives the same id, and reads this much at rest

    def prepare(self, rate_hz: float) -> None:
        self.range_g = max(self.range_g, self.ranges_g[0])
        self.rate_hz = nearest(_RATES, rate_hz)
        # A count is 70 thousandths of a degree a second in the widest range, and in proportion.
        self.scales = (32768 / self.range_g,) * 3 + (2000 / 0.07 / self.range_dps,) * 3
        self._status = bytearray(2)

    def configure(self) -> None:
        rate = 1 + _RATES.index(self.rate_hz)
        self.set(_CTRL3_C, 0x01)  # reset
        time.sleep_ms(1)
        self.set(_CTRL3_C, 0x44)  # both bytes of a value change together; addresses advance
        self.set(0x18, 0xE2)  # CTRL9_XL: no I3C
        self.set(_CTRL1_XL, rate << 4 | self.ranges_g.index(self.range_g) << 2)
        self.set(0x11, rate << 4 | RANGES_DPS.index(self.range_dps) << 2)  # CTRL2_G
        self.set(0x09, rate << 4 | rate)  # FIFO_CTRL3
        time.sleep_ms(70 + int(3000 / self.rate_hz))  # the gyroscope spins up and settles
        axes = bytearray(6)
        self.bus.readfrom_mem_into(self.address, 0x28, axes)  # OUTX_L_A
        gravity = sum((axis / self.scales[0]) ** 2 for axis in struct.unpack("<3h", axes)) ** 0.5
        if abs(gravity / self.twins_gravity - 1) < 0.07:
            problem = "gravity reads %.1f g, so this is an %s and no %s"
            raise self.failure(TWIN, problem % (gravity, self.twin, self.name))

    def waiting(self) -> int:
        """Counts words. A word is one sensor's three axes, tagged with its time slot."""
        status = self._status
        self.bus.readfrom_mem_into(self.address, 0x3A, status)  # FIFO_STATUS1
        if status[1] & 0x68:  # overrun, now or latched, or about to be
            return OVERRUN
        return (status[1] & 3) << 8 | status[0]

    def slice(self, block: memoryview) -> "list[memoryview]":
        return [block[6 * i : 6 * i + 6] for i in range(2 * self.block)]

    def fetch(self, waiting: int) -> int:
        count, unpaired = 0, -1
        # A sample is begun only when both of its words can be there.
        while count < self.block and waiting > (unpaired < 0):
            waiting -= 1
            tag = self.get(0x78) >> 1  # FIFO_TAG: the sensor, then two bits of time slot
            view = self.views[2 * count + (tag >> 2 == _GYROSCOPE)]
            self.bus.readfrom_mem_into(self.address, 0x79, view)  # FIFO_DATA
            if tag ^ unpaired == (_GYROSCOPE ^ _ACCELEROMETER) << 2:
                count, unpaired = count + 1, -1
            else:
                unpaired = tag
        return count


create = Lsm6dsox
