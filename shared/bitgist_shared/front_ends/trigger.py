"""The arithmetic of the `gesture` front end, which board and host both run. It allocates nothing.

1. A *tick* is the floored mean of `tick` samples, times the channel's gain in 256ths, saturated.
   Before a stream's first tick, every tick equals it.
2. A tick's *change* is the sum over channels of |sum of the last 3 ticks - sum of the 3 before|,
   and its *level* is its change plus the one before.
3. A tick is active when its level is above a floor, a multiple of the recent noise, and a share of
   the motion's own peak. A segment is offered as soon as its end has been quiet for a moment. If
   the motion goes on, the longer one is offered too, and the `event` decision lets only one fire.
4. Levels lag the motion, so a segment of n levels from s stands for ticks s - 3 to s + n - 2. The
   means of neighbouring ticks are interpolated at 32 even places in that range, in eighths.
5. Each channel loses its mean. The *size* is the mean magnitude of what is left, and a frame's
   value is 256 * value // (size + softness).
6. Two more bands hold the size and the duration, each squeezed into 0 to 1,024.
"""

from array import array

from bitgist_shared.front_ends.gesture import FRAMES, GAIN_BITS, LARGEST_VALUE, MEMORY, Layout

# Times the noise, and 32nds of the peak. The first keeps a gesture's faint parts, and the second
# finds a gesture that lesser motion runs into.
_SENSITIVITIES = ((2, 3), (3, 10))
_BLOCKS = 20  # the noise is the mean level of the second calmest of the last so many blocks
_SAME = 2  # segments whose ends differ by no more ticks than this, in all, are offered once


class _Threshold:
    def __init__(self, times_noise: int, share: int) -> None:
        self.times_noise, self.share = times_noise, share
        self.base = self.peak = 0
        self.still = 0  # ticks since the last active one
        self.due = False  # a motion has ended, and its segment is still to be offered


class _Trigger:
    """When `push` is true, a segment of `length` ticks ended `age` ticks ago."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._levels = [0] * layout.history  # a ring
        self._blocks = [0] * _BLOCKS  # a ring
        self._block_ticks = max(2, 2 * layout.gap // 3)
        self._thresholds = [_Threshold(*each) for each in _SENSITIVITIES]
        self.reset()

    def reset(self) -> None:
        self._at = self._held = 0
        self._block_at = self._blocks_held = self._block_sum = self._block_fill = 0
        self.age, self.length = self._layout.history, 0
        for threshold in self._thresholds:
            threshold.base, threshold.peak = self._layout.floor, 0
            threshold.still, threshold.due = self._layout.gap, False

    def push(self, level: int) -> bool:
        layout = self._layout
        self._at = (self._at + 1) % layout.history
        self._levels[self._at] = level
        if self._held < layout.history:
            self._held += 1
        if self.age < layout.history:
            self.age += 1
        self._block_sum += level >> 2
        self._block_fill += 1
        if self._block_fill == self._block_ticks:
            self._end_block()

        offered = False
        for threshold in self._thresholds:
            peak = threshold.peak - (threshold.peak >> 5) if threshold.still < layout.gap else 0
            threshold.peak = peak = level if level > peak else peak
            if level > threshold.base and level > peak * threshold.share >> 5:
                threshold.still, threshold.due = 0, False
            elif threshold.still < layout.gap:
                threshold.still += 1
                if threshold.still == layout.quiet:
                    threshold.due = True
            if threshold.due and not offered:
                threshold.due = False
                offered = self._offer(threshold)
        return offered

    def _end_block(self) -> None:
        blocks = self._blocks
        blocks[self._block_at] = self._block_sum // self._block_ticks << 2
        self._block_at = (self._block_at + 1) % _BLOCKS
        self._block_sum = self._block_fill = 0
        self._blocks_held = held = min(self._blocks_held + 1, _BLOCKS)
        least = second = 1 << 29
        for index in range(held):
            if blocks[index] < least:
                least, second = blocks[index], least
            elif blocks[index] < second:
                second = blocks[index]
        noise = second if held > _BLOCKS // 2 else least
        for threshold in self._thresholds:
            threshold.base = max(self._layout.floor, threshold.times_noise * noise)

    def _offer(self, threshold: _Threshold) -> bool:
        """Look back for the start, with what is known by now of the noise and the peak."""
        layout, levels, peak = self._layout, self._levels, threshold.peak
        age, length, back = threshold.still, 1, 1
        while back - length < layout.gap and age + back < self._held:
            level = levels[(self._at - age - back) % layout.history]
            back += 1
            if level > peak:
                peak = level
            if level > threshold.base and level > peak * threshold.share >> 5:
                length = back
                if length > layout.longest:
                    return False
        moved = abs(age - self.age) + abs(age + length - self.age - self.length)
        if length < layout.shortest or moved <= _SAME:
            return False
        self.age, self.length = age, length
        return True


class Segments:
    """Finds the segments of a stream that passes through `samples`, one tick at a time."""

    def __init__(self, layout: Layout, samples: "array[int]", frames: "array[int]") -> None:
        self._layout, self._channels, self._trigger = layout, len(layout.gains), _Trigger(layout)
        self._samples, self._frames = samples, frames
        # A ring, [time][channel]. From a view a byte becomes an item, so no copy is made.
        self._ticks = array("h", memoryview(bytearray(layout.history * self._channels)))
        self.reset()

    def reset(self) -> None:
        self._trigger.reset()
        self._at = -1  # where the latest tick is
        self._change = 0

    def push(self) -> bool:
        """Takes in the samples of one tick. True means that a segment is offered."""
        layout, ticks, samples = self._layout, self._ticks, self._samples
        channels, first = self._channels, self._at < 0
        self._at = at = 0 if first else (self._at + channels) % len(ticks)
        change = 0
        for channel in range(channels):
            total, index, stop = 0, channel, layout.tick * channels
            while index < stop:
                total += samples[index]
                index += channels
            value = total // layout.tick * layout.gains[channel] >> GAIN_BITS
            index = at + channel
            ticks[index] = value = max(-32768, min(value, 32767))
            if first:
                for back in range(MEMORY):
                    ticks[index - back * channels] = value
            # An index below zero counts from the end, as the ring needs.
            value += ticks[index - channels] + ticks[index - 2 * channels]
            index -= 3 * channels
            value -= ticks[index] + ticks[index - channels] + ticks[index - 2 * channels]
            change += abs(value)
        level, self._change = change + self._change, change
        return self._trigger.push(level)

    def length(self) -> int:
        """The samples from the start of the latest segment until now."""
        return (self._trigger.length + self._trigger.age) * self._layout.tick

    def resample(self) -> None:
        """Writes the frames of the segment that was just offered."""
        ticks, frames, channels = self._ticks, self._frames, self._channels
        length, bands = self._trigger.length, self._layout.bands
        first = self._at - (self._trigger.age + length + 2) * channels
        size = 0
        for channel in range(channels):
            mean = 0
            for frame in range(FRAMES):
                eighths = frame * (length + 1) * 8 // (FRAMES - 1)
                index, part = first + (eighths >> 3) * channels + channel, eighths & 7
                value = ticks[index - channels] * (8 - part) + ticks[index + channels] * part
                frames[frame * bands + channel] = value = (value + 8 * ticks[index]) >> 4
                mean += value
            mean //= FRAMES
            frames[channel * bands + channels] = mean  # in a band that is filled last
            for frame in range(FRAMES):
                size += abs(frames[frame * bands + channel] - mean)
        self._normalise(size // (FRAMES * channels))

    def _normalise(self, size: int) -> None:
        frames, channels, bands = self._frames, self._channels, self._layout.bands
        softness, length = self._layout.softness, self._trigger.length
        for channel in range(channels):
            mean = frames[channel * bands + channels]
            for frame in range(FRAMES):
                index = frame * bands + channel
                value = (frames[index] - mean) * 256 // (size + softness)
                frames[index] = max(-LARGEST_VALUE, min(value, LARGEST_VALUE))
        for frame in range(FRAMES):
            frames[frame * bands + channels] = 1024 * size // (size + 12 * softness)
            frames[frame * bands + channels + 1] = 1024 * length // (length + FRAMES)
