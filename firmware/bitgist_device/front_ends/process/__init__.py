"""Each slow channel's level and jitter. Such data is too slow to need kernels."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import InputView, Tier
from bitgist_shared.front_ends.process import TRIMMED


class Levels(FrontEnd):
    def __init__(self, tier: "Tier", view: "InputView", block: int) -> None:
        super().__init__(tier, view, block)
        self._values = [0] * view.window
        self.extract = self._extract

    def _extract(self) -> None:
        samples, channels, values = self.buffer.samples, self.buffer.channels, self._values
        count = len(values)
        trim = count // TRIMMED
        for channel in range(channels):
            steps, last = 0, samples[channel]
            for time in range(count):
                values[time] = value = samples[time * channels + channel]
                steps += abs(value - last)
                last = value
            values.sort()
            total = sum(values)
            for index in range(trim):
                total -= values[index] + values[-1 - index]
            self.features[channel] = total // (count - 2 * trim)
            self.features[channels + channel] = min(-(-steps // (count - 1)), 32767)


build = Levels
