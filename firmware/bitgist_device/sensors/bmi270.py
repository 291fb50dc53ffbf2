"""Bosch BMI270. It measures nothing until it has been sent Bosch's configuration file."""

import time

from micropython import const

from bitgist_device.sensors import OVERRUN
from bitgist_device.sensors.chip import RANGES_DPS, RANGES_G, TURNS_FIRST, Chip, nearest
from bitgist_shared.messages import NO_PROGRAM

_INIT_CTRL = const(0x59)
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
        self.set(0x7C, 0x00)  # PWR_CONF: while it saves power, it takes only slow writes
        time.sleep_ms(1)
        self._send_file()
        rate = 6 + _RATES.index(self.rate_hz)
        self.set(0x40, 0xA0 | rate)  # ACC_CONF: the normal filter, at about 0.4 of the rate
        self.set(0x41, RANGES_G.index(self.range_g))  # ACC_RANGE
        self.set(0x42, 0xE0 | rate)  # GYR_CONF: the same, and low noise
        self.set(0x43, 3 - RANGES_DPS.index(self.range_dps))  # GYR_RANGE
        self.set(0x48, 0x00)  # FIFO_CONFIG_0: stream
        self.set(0x49, 0xC0)  # FIFO_CONFIG_1: both sensors, without headers
        self.set(_PWR_CTRL, 0x06)
        time.sleep_ms(80 + int(3000 / self.rate_hz))  # until then the gyroscope gives dummies

    def waiting(self) -> int:
        length = self._length
        self.bus.readfrom_mem_into(self.address, 0x24, length)  # FIFO_LENGTH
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
                self.bus.writeto_mem(self.address, 0x5B, bytes((word & 15, word >> 4)))  # INIT_ADDR
                self.bus.writeto_mem(self.address, 0x5E, piece)  # INIT_DATA
                word += len(piece) // 2
        self.set(_INIT_CTRL, 0x01)
        for _ in range(15):
            time.sleep_ms(10)
            if self.get(0x21) & 15 == 1:  # INTERNAL_STATUS
                return
        raise self.failure(NO_PROGRAM, "the bmi270 refused its configuration file")


create = Bmi270
