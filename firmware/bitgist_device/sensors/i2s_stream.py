"""`machine.I2S`, read without waiting, on an ESP32 or a Pyboard."""

import select
import sys
from array import array
from time import ticks_diff, ticks_ms

from machine import I2S, Pin

from bitgist_device.hints import Any
from bitgist_device.sensors import OVERRUN

_FRAME_BYTES = 8
_IN_FLIGHT = 256  # frames that an ESP32 gathers before it shows any


class I2sStream:
    """Gives frames as `DmaRing` does. MicroPython drops them silently, so the clock must tell."""

    lost = 0

    def __init__(self, settings: "dict[str, Any]", depth: int, block: int) -> None:
        self.buffer = bytearray(block * _FRAME_BYTES)
        self.part = array("i", (0, 0, 0, 0))
        self._settings, self._depth, self._rate_hz = settings, depth, int(settings["rate_hz"])
        self._i2s: Any = None

    def start(self) -> None:
        self.stop()
        settings = self._settings
        self._i2s = I2S(
            2 if sys.platform == "pyboard" else 0,
            sck=Pin(settings["sck"]),
            ws=Pin(settings["ws"]),
            sd=Pin(settings["sd"], Pin.IN, Pin.PULL_DOWN),
            mode=I2S.RX,
            bits=32,
            format=I2S.STEREO,
            rate=self._rate_hz,
            ibuf=(self._depth + 2 * _IN_FLIGHT) * _FRAME_BYTES,
        )
        poller = select.poll()
        poller.register(self._i2s, select.POLLIN)
        poller.poll(0)  # once polled, it gives what it has and does not wait for more
        self._waiting, self._seen_ms = 0, ticks_ms()

    def stop(self) -> None:
        if self._i2s:
            self._i2s.deinit()
            self._i2s = None

    def claim(self, most: int) -> int:
        now, i2s = ticks_ms(), self._i2s
        if not i2s:
            raise OSError("the sensor has been stopped")
        due = self._waiting + ticks_diff(now, self._seen_ms) * self._rate_hz // 1000
        self._waiting, self._seen_ms = 0, now
        if not 0 <= due < self._depth:
            while i2s.readinto(self.buffer) == len(self.buffer):
                pass
            self.lost = abs(due)
            return OVERRUN
        count: int = i2s.readinto(self.buffer, most * _FRAME_BYTES) // _FRAME_BYTES
        if count == most:  # else it is empty, whatever the two clocks have drifted
            self._waiting = max(due - count, 0)
        self.part[1] = count
        return count
