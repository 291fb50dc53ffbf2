"""Vector data, which is its own features."""

from bitgist_shared import front_ends, limits
from bitgist_shared.container import Reader


class Layout(front_ends.Layout):
    windows, most_channels = (1, 1), limits.FEATURES

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        self.features = channels
