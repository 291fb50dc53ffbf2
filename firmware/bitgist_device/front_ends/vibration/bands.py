"""What runs between the FFTs: blocks make hops, and hops make a window."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import Any, InputView, Program, Tier, array
from bitgist_device.samples import zeros
from bitgist_shared.front_ends.vibration import MOST_SWAY, RADIAN, STILL_HOPS, STILL_SAMPLES


class Recent:
    """The last few values, in order of size."""

    def __init__(self, count: int) -> None:
        self.ranked, self._ring = [0] * count, [0] * count

    def put(self, place: int, value: int) -> None:
        ranked = self.ranked
        ranked[ranked.index(self._ring[place])] = self._ring[place] = value
        ranked.sort()


class Bands(FrontEnd):
    """A sensor's FIFO lasts 10 ms at 3,200 Hz, so the earlier hops are ranked a few bands a block.

    Their trimmed sum then lacks only the newest level, held between two of them.
    """

    add: "Program"
    finish: "Program"
    decimated: "array[int] | None" = None
    edges_hz: "array[float]"  # of the bands after the velocity
    least_mm_s: float  # the velocity at level 0, if the samples are fast accelerations

    def __init__(self, tier: "Tier", view: "InputView", block: int) -> None:
        super().__init__(tier, view, block)
        layout: Any = view.layout
        self._axes, self._size, self._decimation = layout.axes, layout.size, layout.decimation
        self._blocks, self._hops, self._trim = layout.blocks, layout.hops, layout.trim
        bands, axes = layout.levels, len(layout.axes)
        self.levels, self.means = zeros("h", bands), zeros("h", axes)
        self._earlier = [Recent(layout.hops - 1) for _ in range(bands)]
        self._sums, self._lows, self._highs = [0] * bands, [-32768] * bands, [32767] * bands
        self._sway = Recent(layout.hops - 1) if axes == 3 and layout.hops > 1 else None
        self._gravity, self._before, self._still = [0] * axes, [0] * axes, [0] * axes
        self._block = self._whole = self._place = 0
        self.advance = self._advance

    def clear(self) -> None:
        self.buffer.clear()
        self.finish()
        self._block = self._whole = 0
        for index in range(len(self._axes)):
            self._gravity[index] = 0

    def _advance(self) -> bool:
        if self.decimated:
            self._decimate(self.decimated)
        self.add()
        for index in range(len(self._axes)):
            self._gravity[index] += self.means[index]
        bands, block = len(self.levels), self._block
        if self._hops > 1:
            # The last block, which ends the hop, has enough to do.
            shares = max(1, self._blocks - 1)
            for band in range(bands * block // shares, min(bands, bands * (block + 1) // shares)):
                self._rank(band)
        self._block = (block + 1) % self._blocks
        if self._block:
            return False
        self.finish()
        self._watch_sensor()
        self._place = (self._place + 1) % max(1, self._hops - 1)
        if self._whole < self._hops - 1:
            self._whole += 1
            return False
        self._average()
        return True

    def _rank(self, band: int) -> None:
        self._earlier[band].put(self._place, self.levels[band])
        ranked, trim = self._earlier[band].ranked, self._trim
        total = sum(ranked)
        for index in range(trim):
            total -= ranked[index] + ranked[-1 - index]
        self._sums[band] = total
        if trim:
            self._lows[band], self._highs[band] = ranked[trim - 1], ranked[-trim]

    def _average(self) -> None:
        features, levels, sums = self.features, self.levels, self._sums
        lows, highs, kept = self._lows, self._highs, self._hops - 2 * self._trim
        for band in range(len(levels)):
            level = levels[band]
            if level < lows[band]:
                level = lows[band]
            elif level > highs[band]:
                level = highs[band]
            features[band] = (sums[band] + level) // kept

    def _watch_sensor(self) -> None:
        samples, channels, bands = self.buffer.samples, self.buffer.channels, len(self.levels)
        needed = min(STILL_HOPS, self._hops)
        still = moved = length = 0
        for index in range(len(self._axes)):
            axis, time = self._axes[index], 1
            while time < STILL_SAMPLES and samples[time * channels + axis] == samples[axis]:
                time += 1
            self._still[index] = min(self._still[index] + 1, needed) * (time == STILL_SAMPLES)
            still += self._still[index] == needed
            mean = self._gravity[index] // self._blocks
            moved += abs(mean - self._before[index])
            length += abs(mean)
            self._gravity[index], self._before[index] = 0, mean
        self.features[bands] = still
        if self._sway:
            self._sway.put(self._place, min(RADIAN * moved // (length + 1), MOST_SWAY))
            self.features[bands + 1] = self._sway.ranked[(self._hops - 2) // 2]

    def _decimate(self, out: "array[int]") -> None:
        samples, channels, factor = self.buffer.samples, self.buffer.channels, self._decimation
        for axis in self._axes:
            at = axis
            for time in range(self._size):
                total = 0
                for _ in range(factor):
                    total += samples[at]
                    at += channels
                out[time * channels + axis] = total // factor
