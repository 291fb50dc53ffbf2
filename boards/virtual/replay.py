"""A sensor that plays recordings."""

import clock

from bitgist_device.hints import Any, Callable
from bitgist_device.sensors import Sensor
from bitgist_shared.limits import CHANNELS, RATE_HZ

_NEXT_TAKE = -2  # from `read`: like OVERRUN it ends the window, but nothing was lost


class Replay(Sensor):
    """Loops on the clock; or, given `wanted`, plays once, and only while that is true."""

    name = "replay"
    fifo = True

    def __init__(self, spec: "dict[str, Any]") -> None:
        self.names, self.units, self.scales = spec["names"], spec["units"], spec["scales"]
        self.offsets, self.rate_hz = spec["offsets"], spec["rate_hz"]
        if self.rate_hz > RATE_HZ:  # sound comes as a microphone gives it
            self.block, self.depth = 768, 2048
        self.wanted: Callable[[], bool] | None = None
        self.ended = False
        self._file = open(spec["samples"], "rb")
        self._lengths = spec["lengths"]
        self._take = 0
        self._left: int = self._lengths[0]
        self._played = 0
        self._began = clock.now_us()

    def read(self, block: bytearray) -> int:
        if self.ended or (self.wanted and not self.wanted()):
            return 0
        if not self._left:
            self._take = (self._take + 1) % len(self._lengths)
            self._left = self._lengths[self._take]
            if not self._take:
                self._file.seek(0)
                self.ended = bool(self.wanted)
            return _NEXT_TAKE
        count = min(self.block if len(self.names) <= CHANNELS else 1, self._left)
        if not self.wanted:
            due = int((clock.now_us() - self._began) * self.rate_hz / 1_000_000)
            count = min(count, due - self._played)
        self._file.readinto(memoryview(block)[: 2 * count * len(self.names)])
        self._left -= count
        self._played += count
        return count
