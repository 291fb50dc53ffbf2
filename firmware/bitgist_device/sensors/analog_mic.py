"""An amplified microphone on the ADC of an RP2040 or RP2350."""

from bitgist_device.sensors.microphone import Microphone
from bitgist_device.sensors.rp2_adc import AdcRing

_VOLTS = 3.3
_RAIL_VOLTS = 0.33  # an amplifier rests further than this from either rail


class AnalogMicrophone(Microphone):
    """A sample is the sum of two conversions, which softens what lies above half the rate."""

    gain, stride = 2, 4
    spread, shift = 0x40004, 5  # adds a word's halves, into the 13 bits below the sign

    def open(self) -> AdcRing:
        return AdcRing(self.settings["adc_pins"][:1], 2 * self.rate_hz, self.stride, self.depth)

    def tune(self, words: "tuple[int, ...]") -> int:
        levels = [word & 0xFFF for word in words]
        volts = _VOLTS * sum(levels) / len(levels) / 4096
        if min(levels) == max(levels) or not _RAIL_VOLTS < volts < _VOLTS - _RAIL_VOLTS:
            raise OSError("the microphone is dead: its pin stays at %.2f V" % volts)
        return 0


create = AnalogMicrophone
