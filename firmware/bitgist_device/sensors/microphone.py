"""What microphones have in common: one channel, amplified, without its offset."""

import struct
import time

from micropython import const

from bitgist_device import overlay
from bitgist_device.hints import Any, Callable
from bitgist_device.sensors import Sensor
from bitgist_shared.messages import UNSUPERVISED

_OFFSET = const(2)  # in the state of the `amplify` kernel
_CLIPPED = const(3)
_HEARD = 64  # samples that tell a live microphone from a dead one
_STILL_READS = const(8)  # a live one's noise moves its offset at almost every read


class Microphone(Sensor):
    """Its driver gives these:"""

    open: "Callable[[], Any]"  # returns what gives the words, as a `DmaRing` does
    # Which of a sample's words holds the sound, judging by these; or OSError.
    tune: "Callable[[tuple[int, ...]], int]"
    gain: int  # unless the settings give another
    stride: int  # bytes a sample
    spread = 1  # a word times this is a sample of 32 bits
    shift = 6  # from 22 bits to 16, at a gain of 1
    waking = 0  # samples before it sends sound

    names, units, scales = ("audio",), ("counts",), (1,)
    fifo, block, depth = True, 768, 2048

    def __init__(self, settings: "dict[str, Any]", board: "Any") -> None:
        self.name, self.rate_hz = settings["sensor"], settings["rate_hz"]
        self.gain = settings.get("gain", self.gain)
        self.settings = settings
        self._source: Any = None
        self._block: bytearray | None = None
        self._running = False
        self._still = 0  # reads in a row

    def start(self) -> None:
        if not self.supervised:
            raise self.failure(UNSUPERVISED, "a microphone needs `with Device()`, to stop its DMA")
        if not self._running:  # after a failure the clocks go on, or it would fall asleep again
            try:
                self._source = self._source or self.open()
                self._source.start()
            except ValueError as error:
                raise OSError("the microphone's pins do not suit this board: %s" % error)
            self._running = True
            self.tier.bind([], "rings")  # loading and testing it would cost the first samples
            time.sleep_ms(int(1000 * self.waking / self.rate_hz))
        self._word = self.tune(self._listen())
        words, each = self._listen(), self.stride // 4
        own = [words[at] * self.spread >> 10 for at in range(self._word, len(words), each)]
        self._source.part[_OFFSET] = 256 * sum(own) // len(own)
        self._block = None

    def stop(self) -> None:
        if self._source:  # even one whose start was interrupted
            self._source.stop()
        self._running = False

    def read(self, block: bytearray) -> int:
        if block is not self._block:
            self._bind(block)
        source = self._source
        count: int = source.claim(self.block)
        if count > 0:
            offset = source.part[_OFFSET]
            self._amplify()
            self._still = self._still + 1 if source.part[_OFFSET] == offset else 0
            if self._still >= _STILL_READS:
                raise OSError("the microphone has gone dead")
        elif count:
            self.lost = source.lost
        return count

    def report(self) -> "dict[str, Any]":
        """`level` is the RMS of the latest few milliseconds, in counts."""
        heard = struct.unpack_from("<128h", self._block) if self._block else (0,)
        level = (sum(float(value) * value for value in heard) / len(heard)) ** 0.5
        clipped = self._source.part[_CLIPPED] if self._source else 0
        return {"gain": self.gain, "level": level, "clipped": clipped}

    def _bind(self, block: bytearray) -> None:
        source = self._source
        state, words = source.part, memoryview(source.buffer)[4 * self._word :]
        shift = self.shift + 3 - len(bin(self.gain))  # the gain is a power of two
        step = "amplify", state, words, block, self.stride, self.spread, shift
        self._amplify = self.tier.bind([step], "rings")
        self._block, self._still = block, 0
        overlay.release()

    def _listen(self) -> "tuple[int, ...]":
        source = self._source
        while source.claim(self.block) == self.block:  # what is stale
            pass
        for _ in range(10):
            time.sleep_ms(10)
            if source.claim(_HEARD) == _HEARD:
                layout = "<%di" % (_HEARD * self.stride // 4)
                return struct.unpack_from(layout, source.buffer, source.part[0])
        self.stop()
        raise OSError("no samples come; something else may have taken the microphone's hardware")
