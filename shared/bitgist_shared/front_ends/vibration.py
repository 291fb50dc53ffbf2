"""Band levels of vibration, summed over the axes and averaged over several hops."""

from bitgist_shared import front_ends
from bitgist_shared.container import Reader, expect
from bitgist_shared.spectrum import check_bands

# A block's size, the decimation, blocks in a hop, hops in a window, hops trimmed from each end,
# a bit for each channel that is used, and the lengths of the two tables of bands that follow.
SETTINGS = "<8H"

SLOWEST_HZ = 25  # below it a machine's tones alias, so there is one band: how much it shakes
MM_S2 = {"g": 9806.65, "mg": 9.80665, "m/s^2": 1000.0}  # in each unit of acceleration

MOST_HOPS = 64
LONGEST_SPAN = 1 << 17
STILL_SAMPLES = 32  # an axis that repeats itself this often in each of the last few hops is still
STILL_HOPS = 4
RADIAN = 256  # of sway
MOST_SWAY = 1023


class Layout(front_ends.Layout):
    """The features are the levels of both tables' bands, the still axes, and the sway."""

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        numbers = settings.numbers(SETTINGS)
        self.size, self.decimation, self.blocks, self.hops, self.trim, used = numbers[:6]
        self.low, self.high = [settings.numbers("<%dH" % count) for count in numbers[6:]]
        self.axes = tuple(index for index in range(channels) if used >> index & 1)
        expect(
            self.axes
            and self.decimation in (1, 2, 4, 8, 16, 32, 64)
            and bool(self.high) == (self.decimation > 1)
            and 1 <= self.blocks <= 1024
            and hop % self.blocks == 0
            and 2 * self.trim < self.hops <= MOST_HOPS,
            "its vibration settings",
        )
        self.step = hop // self.blocks
        self.span = self.window - self.step * (self.blocks * self.hops - 1)
        least = max(self.step, self.size * self.decimation)
        expect(least <= self.span <= LONGEST_SPAN, "its blocks do not fit its window")
        self.low_bands = check_bands(self.low, self.size)
        self.levels = self.low_bands + (check_bands(self.high, self.size) if self.high else 0)
        self.features = self.levels + 2

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        """One window, whose level changes on the way."""
        first = self.window // 2
        return [((9, first), (7, self.window - first))]
