"""Gestures: a trigger finds segments of motion, and each becomes a fixed number of frames.

Time is counted in ticks, which are means of a few samples. `trigger` has the arithmetic.
"""

from bitgist_shared import front_ends
from bitgist_shared.container import Reader, expect

# Samples a tick; quiet, gap, shortest and longest, in ticks; the floor. A gain a channel follows.
SETTINGS = "<HHHHH2xI"
FRAMES = 32
GAIN_BITS = 8
LARGEST_GAIN = 1 << 14
LARGEST_FLOOR = 1 << 22
LONGEST_TICK = 256  # samples
LONGEST_HISTORY = 1024  # ticks
LARGEST_VALUE = 8000  # of a frame
MEMORY = 6  # ticks that a level is made from; a segment's frames reach no further back


class Layout(front_ends.Layout):
    frames = FRAMES

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        numbers = settings.numbers(SETTINGS)
        self.tick, self.quiet, self.gap, self.shortest, self.longest, self.floor = numbers
        self.gains = settings.numbers("<%dH" % channels)
        self.history = self.longest + self.gap + self.quiet + MEMORY  # ticks that a board keeps
        expect(
            1 <= self.tick <= LONGEST_TICK
            and 1 <= self.quiet < self.gap
            and 1 <= self.shortest <= self.longest
            and self.history <= LONGEST_HISTORY
            and 1 <= self.floor <= LARGEST_FLOOR
            and max(self.gains) <= LARGEST_GAIN,
            "its trigger",
        )
        self.span = self.step = self.tick
        self.bands = channels + 2  # and the segment's size and duration
        # Added to a segment's size before dividing by it, so that a faint one stays faint.
        self.softness = self.floor // (7 * channels) + 1

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        rest = (15, (self.gap + MEMORY) * self.tick)
        burst = (self.shortest + self.longest) // 4 * self.tick + 1
        return [(rest, (shift, burst), rest) for shift in (1, 4)]
