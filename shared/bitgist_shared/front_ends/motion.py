"""A window as frames, each the mean of a few samples, and perhaps its summary features too."""

from bitgist_shared import front_ends, limits
from bitgist_shared.container import Reader, expect
from bitgist_shared.front_ends.summary import feature_count
from bitgist_shared.motifs import MOST_FRAMES

SETTINGS = "<HH"  # samples a frame, and 1 if the summary features are made too


class Layout(front_ends.Layout):
    windows = 2, limits.WINDOW

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        self.frame_samples, self.summary = settings.numbers(SETTINGS)
        expect(self.frame_samples and self.summary <= 1, "its frames")
        self.frames, self.bands = self.window // self.frame_samples, channels
        expect(1 <= self.frames <= MOST_FRAMES, "its frames")
        self.features = self.summary * feature_count(self.window, channels)
        self.shift = 0  # a frame's sum is divided by the next power of two
        while 1 << self.shift < self.frame_samples:
            self.shift += 1
        # Windows share frames only if they move on by whole ones.
        self.fresh = self.frames
        if not hop % self.frame_samples:
            self.fresh = min(self.frames, hop // self.frame_samples)

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        """One probe goes on to a second window, which reuses the work of the first."""
        return [((1, self.window),), ((5, self.window + self.step),), ((10, self.window),)]
