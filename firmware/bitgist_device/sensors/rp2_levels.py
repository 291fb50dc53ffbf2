"""Analogue pins of an RP2040 or RP2350, which its ADC converts into a ring on its own clock."""

from array import array

import micropython
from machine import mem32

from bitgist_device.hints import object, ptr16, ptr32
from bitgist_device.sensors.rp2_adc import _CS, _FIRST_PIN, AdcRing

_SLOWEST_HZ = 733  # of conversions: the divider has 16 bits
_RING_SECONDS = 1  # half of which outlasts a flash write
_MOST_DEPTH = 512


class Levels(AdcRing):
    """Below the ADC's slowest rate, a sample is the first of several rounds of conversions."""

    def __init__(self, pins: "list[int]", rate_hz: float) -> None:
        rounds = int(_SLOWEST_HZ / (rate_hz * len(pins))) + 1
        self.depth = min(_MOST_DEPTH, int(_RING_SECONDS * rate_hz))
        words = rounds * len(pins)
        super().__init__(pins, rate_hz * words, 2 * words, self.depth)
        self._turns = [pin - _FIRST_PIN for pin in sorted(pins)]
        self._layout = array("i", [words, len(pins)] + [sorted(pins).index(pin) for pin in pins])

    def read(self, block: bytearray, most: int) -> int:
        """Across the ring's end too, or the loop would sleep on samples that end a window."""
        done = 0
        while True:
            count = self.claim(most - done)
            if count <= 0:
                return count or done
            self.part[2] = done
            _widen(self.buffer, self.part, self._layout, block)
            done += count
            if self._first:
                return done

    def is_disturbed(self) -> bool:
        """Whether other code has read the ADC, which takes it out of turn."""
        turns, filler, base = self._turns, self._channels[0], self._base[0]
        for _ in range(3):  # a conversion may end between the two looks
            if turns[(filler.write - base) // 2 % len(turns)] == mem32[_CS] >> 12 & 15:
                return False
        return True


@micropython.viper
def _widen(buffer: object, claimed: object, order: object, block: object) -> object:
    """From 12 bits to what `read_u16` gives, less 32768."""
    ring = ptr16(buffer)
    part = ptr32(claimed)
    layout = ptr32(order)
    out = ptr16(block)
    at = part[0] >> 1
    done = part[2] * layout[1]
    for _ in range(part[1]):
        for pin in range(layout[1]):
            level = ring[at + layout[2 + pin]] & 0xFFF
            out[done] = (level << 4 | level >> 8) ^ 0x8000
            done += 1
        at += layout[0]
