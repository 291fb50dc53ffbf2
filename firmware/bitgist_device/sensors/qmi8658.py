"""QST QMI8658A and QMI8658C.

Its FIFO drops whatever is measured while it is being read. So the chip runs fast behind a filter,
and the board takes the latest sample on its own clock.
"""

import time

from bitgist_device.sensors.chip import RANGES_DPS, RANGES_G, SIX_AXES, SIX_UNITS, Chip

_CTRL7 = 0x08
# What each filter passes in Hz, the code of the chip's own rate (3 is 896.8 Hz), and the filter's.
_FILTERS = ((120, 3, 3), (48, 3, 2), (33, 3, 1), (24, 3, 0), (12, 4, 0), (6, 5, 0), (0, 6, 0))


class Qmi8658(Chip):
    names, units = SIX_AXES, SIX_UNITS
    addresses = (0x6B, 0x6A)
    id_register, data_register, set_register = 0x00, 0x35, _CTRL7
    ids = {0x05: "qmi8658"}
    fifo = False

    def prepare(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        # The gyroscope's ranges are powers of two, and a QMI8658C's widest is 1,024.
        self.range_dps = min(self.range_dps, 1000)
        self.scales = (32768 / self.range_g,) * 3 + (32000 / self.range_dps,) * 3

    def configure(self) -> None:
        _, rate, low_pass = next(each for each in _FILTERS if 2 * each[0] <= self.rate_hz)
        self.set(0x60, 0xB0)  # RESET
        time.sleep_ms(150)
        self.set(0x02, 0x40)  # CTRL1: addresses advance; little-endian
        self.set(0x03, RANGES_G.index(self.range_g) << 4 | rate)  # CTRL2
        self.set(0x04, 4 + RANGES_DPS.index(self.range_dps) << 4 | rate)  # CTRL3
        self.set(0x06, (low_pass << 1 | 1) * 0x11)  # CTRL5
        self.set(0x09, 0x80)  # CTRL8: commands end in STATUSINT
        self.set(0x0B, 0x01)  # CAL1_L
        for command in (0x12, 0x00):  # no clock gating, as locking needs over I2C; acknowledge
            self.set(0x0A, command)  # CTRL9
            time.sleep_ms(10)
        self.set(_CTRL7, 0x83)  # both sensors, with a sample locked while it is read
        time.sleep_ms(150 + int(3000 / self.rate_hz))  # the gyroscope spins up and settles

    def waiting(self) -> int:
        """Reading the status locks the sample. With no new one, the last is still there."""
        return 1 if self.get(0x2D) & 1 or self.get(_CTRL7) else 0  # STATUSINT


create = Qmi8658
