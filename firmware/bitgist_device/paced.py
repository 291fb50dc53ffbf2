"""A serial port that would hold up sampling, as an ESP32's does, made not to.

There a write blocks until all but a FIFO's worth has gone, even over USB, since the UART gets a
copy. And a sleep in `poll` ends only on a tick of the scheduler.
"""

from time import sleep_us, ticks_add, ticks_diff, ticks_us

from bitgist_device.hints import Console

_FIFO_BYTES = 120  # of the UART's 128
_SMALLEST_WRITE = 32
_NAP_US = 1000


class Paced:
    def __init__(self, port: "Console", baud: int, tick_ms: int) -> None:
        self._port, self.read, self.baud = port, port.read, baud
        self._byte_us, self._tick_us = 10_000_000 // baud + 1, 1000 * tick_ms
        self._unsent = self._last = b""
        self._empty_at = ticks_us()

    def write(self, data: bytes) -> None:
        if data is not self._last:
            self._last = data
            self._unsent += data
            self._feed()
        elif not self._unsent:
            self._port.write(data)  # whole this time, or a user's `print` might split it again

    def ready(self, wait_ms: int) -> bool:
        ready, deadline = self._port.ready, ticks_add(ticks_us(), 1000 * wait_ms)
        coarse_us = 1000 * wait_ms - self._tick_us
        while True:
            if self._unsent:
                self._feed()
            if ready(coarse_us // 1000 if coarse_us > 0 and not self._unsent else 0):
                return True
            left = ticks_diff(deadline, ticks_us())
            if left <= 0:
                return False
            nap = left if left < _NAP_US else _NAP_US
            sleep_us(nap)
            coarse_us = left - nap - self._tick_us

    def _feed(self) -> None:
        now, unsent = ticks_us(), self._unsent
        queued = -(ticks_diff(now, self._empty_at) // self._byte_us)
        if not 0 < queued <= _FIFO_BYTES:  # the clock may have wrapped since
            queued = 0
        count = min(_FIFO_BYTES - queued, len(unsent))
        if count >= min(_SMALLEST_WRITE, len(unsent)):
            self._port.write(unsent[:count])
            self._unsent = unsent[count:]
            self._empty_at = ticks_add(now, (queued + count) * self._byte_us)
