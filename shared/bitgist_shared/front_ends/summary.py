"""Statistics of a whole window: how many there are. The host's `summary` module defines them."""

from bitgist_shared import front_ends, limits
from bitgist_shared.container import Reader

SUMMARIES = 8  # features that every channel has, whatever the window
SHORTEST_OCTAVE = 4  # values
RISING_OCTAVE = 2
PAIR_GROUP = 6  # channels are paired within runs of this many: one motion sensor's axes
OUTLINE_CHANNELS = 3  # with more channels there is no outline
OUTLINE_POINTS = 24  # at most, over all channels


class Layout(front_ends.Layout):
    windows = 2, limits.WINDOW

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        self.features = feature_count(self.window, channels)


def octave_count(window: int) -> int:
    """How many of the window, its half, its quarter and so on are long enough to measure."""
    octaves = 0
    while window >> octaves >= SHORTEST_OCTAVE:
        octaves += 1
    return octaves


def outline_points(window: int, channels: int) -> int:
    """The length of one channel's outline."""
    if channels > OUTLINE_CHANNELS:
        return 0
    while window * channels > OUTLINE_POINTS:
        window >>= 1
    return window


def pair_lag(window: int) -> int:
    """The delay, in samples, at which one channel is seen to lead another."""
    return max(1, window >> 4)


def feature_count(window: int, channels: int) -> int:
    """The length of the feature vector of a window of 2 or more samples."""
    octaves = octave_count(window)
    each = SUMMARIES + octaves + (octaves > RISING_OCTAVE) + outline_points(window, channels)
    groups, rest = divmod(channels, PAIR_GROUP)
    return channels * each + groups * PAIR_GROUP * (PAIR_GROUP - 1) + rest * (rest - 1)
