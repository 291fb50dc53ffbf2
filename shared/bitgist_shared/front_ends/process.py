"""Slow channels, such as flows and temperatures: each one's level and jitter."""

from bitgist_shared import front_ends
from bitgist_shared.container import Reader

TRIMMED = 16  # one part in this many is left out at each end, so that a glitch moves no level


class Layout(front_ends.Layout):
    windows = 2, 1024

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        self.features = 2 * channels
