"""InvenSense MPU-6050, and the relatives that are sold under its name."""

import time

from micropython import const

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_DPS, RANGES_G, SIX_AXES, SIX_UNITS, Chip

_FIFO_EN = const(0x23)
_USER_CTRL = const(0x6A)
_PWR_MGMT_1 = const(0x6B)
_SAMPLE_BYTES = const(12)


class Mpu6050(Chip):
    names, units = SIX_AXES, SIX_UNITS
    big_endian = True
    block = 32
    addresses = (0x68, 0x69)
    id_register, data_register, set_register = 0x75, 0x74, _FIFO_EN
    ids = {
        0x68: "mpu6050",
        0x70: "mpu6500",
        0x71: "mpu9250",
        0x72: "mpu6050 clone 0x72",
        0x73: "mpu9255",
        0x74: "mpu6515",
        0x78: "mpu6880",
        0x98: "icm20689",
    }
    defective_ids = (0x69, 0x75)  # rejects that are sold as good parts
    # Off, reset (which works only while it is off), and on.
    fifo_restart = (_USER_CTRL, 0x00), (_USER_CTRL, 0x04), (_USER_CTRL, 0x40)

    def prepare(self, rate_hz: float) -> None:
        self._period_ms = min(max(round(1000 / rate_hz), 1), 256)
        self.rate_hz = 1000 / self._period_ms
        self.scales = (32768 / self.range_g,) * 3 + (32768 / self.range_dps,) * 3
        self._count = bytearray(2)

    def configure(self) -> None:
        original = self.name == "mpu6050"
        # Two samples short of full: the FIFO must not spill between counting and reading it.
        self._full = (1024 if original else 512) - 2 * _SAMPLE_BYTES
        self.depth = self._full // _SAMPLE_BYTES
        # Filters 1 to 6 pass about 188, 98, 42, 20, 10 and 5 Hz.
        low_pass = 1 + sum(2 * hz > self.rate_hz for hz in (188, 98, 42, 20, 10))
        self.set(_PWR_MGMT_1, 0x80)  # reset
        time.sleep_ms(100)
        self.set(_PWR_MGMT_1, 0x01)  # awake, on the gyroscope's steadier clock
        self.set(0x1A, low_pass)  # CONFIG
        self.set(0x19, self._period_ms - 1)  # SMPLRT_DIV
        self.set(0x1B, RANGES_DPS.index(self.range_dps) << 3)  # GYRO_CONFIG
        self.set(0x1C, RANGES_G.index(self.range_g) << 3)  # ACCEL_CONFIG
        if not original:  # from the MPU-6500 on, the accelerometer has its own filter
            self.set(0x1D, low_pass)  # ACCEL_CONFIG_2
        time.sleep_ms(50)  # the gyroscope spins up
        self.set(_FIFO_EN, 0x78)  # three gyroscope axes and the accelerometer

    def waiting(self) -> int:
        count = self._count
        self.bus.readfrom_mem_into(self.address, 0x72, count)  # FIFO_COUNT
        size = count[0] << 8 | count[1]
        return OVERRUN if size > self._full else size // _SAMPLE_BYTES


create = Mpu6050
