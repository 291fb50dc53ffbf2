"""I2S microphones. Each sends up to 24 bits in one half of a frame of 64."""

import sys

from bitgist_device.hints import Any
from bitgist_device.sensors.microphone import Microphone


class I2sMicrophone(Microphone):
    gain, stride = 16, 4 if sys.platform == "rp2" else 8  # `machine.I2S` stores both channels
    waking = 4096 + 512  # an INMP441 takes 2^18 clocks, and the others fewer
    _side = 0

    def open(self) -> "Any":
        if sys.platform == "rp2":
            from bitgist_device.sensors.rp2_i2s import I2sRing

            return I2sRing(self.settings, self.depth)
        from bitgist_device.sensors.i2s_stream import I2sStream

        return I2sStream(self.settings, self.depth, self.block)

    def tune(self, words: "tuple[int, ...]") -> int:
        each = self.stride // 4
        for _ in range(2):
            own = self._side % each
            # A line that nothing drives is low, or keeps the last bit that it had.
            if len({words[at] >> 8 for at in range(own, len(words), each)}) > 2:
                return own
            self._side ^= 1
            if each == 1:
                self._source.choose(self._side)
                words = self._listen()
        raise OSError("the microphone is dead: neither I2S channel has any sound, not even noise")

    def report(self) -> "dict[str, Any]":
        return dict(super().report(), channel=("left", "right")[self._side])


create = I2sMicrophone
