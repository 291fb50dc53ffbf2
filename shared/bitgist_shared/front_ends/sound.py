"""Log-mel frames of one channel of sound. The host's `sound` module defines them."""

from bitgist_shared import front_ends, limits
from bitgist_shared.container import Reader, expect
from bitgist_shared.spectrum import check_bands

SETTINGS = "<HHHH"  # samples in a block, samples between blocks, the floor, numbers in the table
MOST_FRAMES = 64
MOST_BANDS = 64
GROUP = 4  # bands whose changes make one feature
MEAN_EVERY = 16  # a rough mean is enough, since no band reads the lowest bin


class Layout(front_ends.Layout):
    def read(self, settings: Reader, channels: int, hop: int) -> None:
        self.size, self.stride, self.floor, numbers = settings.numbers(SETTINGS)
        self.table = settings.numbers("<%dH" % numbers)
        self.bands = check_bands(self.table, self.size)
        expect(
            channels == 1
            and self.bands <= MOST_BANDS
            and self.bands % GROUP == 0
            and self.floor < 16384
            and 0 < self.stride <= self.size,
            "its sound settings",
        )
        self.fresh = hop // self.stride  # frames that a hop adds
        self.frames = (self.window - self.size) // self.stride + 1
        self.span = hop + self.size - self.stride
        expect(
            hop % self.stride == 0
            and (self.window - self.span) % hop == 0
            and self.span <= limits.WINDOW
            and self.fresh < self.frames <= MOST_FRAMES,
            "its window and hop are not whole frames",
        )
        self.features = self.bands + self.bands // GROUP

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        """One window that swells and fades: each of its frames costs a board a spectrum."""
        quarter = self.window // 4
        return [((11, quarter), (1, quarter), (5, quarter), (8, self.window - 3 * quarter))]
