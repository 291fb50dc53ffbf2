"""Bosch BMI270. It measures nothing until it has been sent Bosch's configuration file."""

import time

from micropython import const

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_DPS, RANGES_G, TURNS_FIRST, Chip, nearest
from bitgist_shared.messages import NO_PROGRAM

_INTERNAL_STATUS = const(0x21)
_FIFO_LENGTH = const(0x24)
_ACC_CONF = const(0x40)
_ACC_RANGE = const(0x41)
_GYR_CONF = const(0x42)
_GYR_RANGE = const(0x43)
_FIFO_CONFIG_0 = const(0x48)
_FIFO_CONFIG_1 = const(0x49)
_INIT_CTRL = const(0x59)
_INIT_ADDR = const(0x5B)
_INIT_DATA = const(0x5E)
_PWR_CONF = const(0x7C)
_PWR_CTRL = const(0x7D)
_CMD = const(0x7E)
_SAMPLE_BYTES = const(12)
_FULL_BYTES = const(2016 - 2 * 12)  # it must not spill between counting and reading it

_FILE = "bitgist/bmi270.bin"  # `bitgist flash` puts it there
_RATES = (25, 50, 100, 200, 400, 800)  # from code 6; I2C cannot carry the faster ones


class Bmi270(Chip):
    names, units = TURNS_FIRST
    addresses = (0x68, 0x69)
    id_register, data_register, set_register = 0x00, 0x26, _PWR_CTRL
    ids = {0x24: "bmi270"}
    fifo_restart = ((_CMD, 0xB0),)

    def prepare(self, rate_hz: float) -> None:
        self.rate_hz = nearest(_RATES, rate_hz)
        self.scales = (32768 / self.range_dps,) * 3 + (32768 / self.range_g,) * 3
        self._length = bytearray(2)

    def configure(self) -> None:
        self.set(_CMD, 0xB6)  # reset
        time.sleep_ms(3)
        self.set(_PWR_CONF, 0x00)  # while it saves power, it takes only slow writes
        time.sleep_ms(1)
        self._send_file()
        rate = 6 + _RATES.index(self.rate_hz)
        self.set(_ACC_CONF, 0xA0 | rate)  # the normal filter, at about 0.4 of the rate
        self.set(_ACC_RANGE, RANGES_G.index(self.range_g))
        self.set(_GYR_CONF, 0xE0 | rate)  # the same, and low noise
        self.set(_GYR_RANGE, 3 - RANGES_DPS.index(self.range_dps))
        self.set(_FIFO_CONFIG_0, 0x00)  # stream
        self.set(_FIFO_CONFIG_1, 0xC0)  # both sensors, without headers
        self.set(_PWR_CTRL, 0x06)
        time.sleep_ms(80 + int(3000 / self.rate_hz))  # until then the gyroscope gives dummies

    def waiting(self) -> int:
        length = self._length
        self.bus.readfrom_mem_into(self.address, _FIFO_LENGTH, length)
        size = (length[1] & 0x3F) << 8 | length[0]
        return OVERRUN if size >= _FULL_BYTES else size // _SAMPLE_BYTES

    def _send_file(self) -> None:
        try:
            file = open(_FILE, "rb")
        except OSError:
            raise self.failure(NO_PROGRAM, "the board lacks the bmi270's configuration file")
        with file:
            self.set(_INIT_CTRL, 0x00)
            word = 0
            while piece := file.read(256):
                self.bus.writeto_mem(self.address, _INIT_ADDR, bytes((word & 15, word >> 4)))
                self.bus.writeto_mem(self.address, _INIT_DATA, piece)
                word += len(piece) // 2
        self.set(_INIT_CTRL, 0x01)
        for _ in range(15):
            time.sleep_ms(10)
            if self.get(_INTERNAL_STATUS) & 15 == 1:
                return
        raise self.failure(NO_PROGRAM, "the bmi270 refused its configuration file")


create = Bmi270
