"""Band levels from an integer FFT, as the host's spectrum.py defines them."""

from array import array

from bitgist_device.hints import Iterator, Job, Sequence, Values
from bitgist_shared.spectrum import check_bands, hann, quarter_wave, sine


class Spectrum:
    """The tables and scratch for blocks of one size, and the steps that use them."""

    def __init__(
        self, size: int, channels: int, table: "Sequence[int]", mean_every: int = 1
    ) -> None:
        self.bands = check_bands(table, size)
        self.totals = array("i", bytes(8 * self.bands))  # each band's mantissa and exponent
        self._table = array("H", list(table))
        self._work = memoryview(array("i", bytes(4 * size + 8)))
        wave = quarter_wave(size)
        taper = array("H", _taper(wave, size, channels))
        self._plan = (channels, size, mean_every, taper, array("i", _twiddles(wave, size)))

    def add(self, samples: "array[int]", first: int, mean: "Values | None" = None) -> "list[Job]":
        """Add to the totals the block of one channel that begins with `samples[first]`.

        The mean that was removed is left in `mean[0]`, an int16.
        """
        results = (self._work, array("h", (0,)) if mean is None else mean)
        return [
            ("transform", memoryview(samples)[first:]) + self._plan + results,
            ("add_bands", self._work, self._table, self.bands, self.totals),
        ]

    def finish(self, levels: "Values") -> "list[Job]":
        """Write the totals' levels, and start again from nothing."""
        return [("band_levels", self.totals, self.bands, levels)]


def _taper(wave: "list[int]", size: int, channels: int) -> "Iterator[int]":
    """For each point, where its two samples are in bytes, and their weights."""
    times = [0]
    while len(times) < size // 2:
        later = size // (2 * len(times))
        times += [time + later for time in times]
    for time in times:
        yield 2 * channels * time
        yield hann(wave, time)
        yield hann(wave, time + 1)


def _twiddles(wave: "list[int]", size: int) -> "Iterator[int]":
    """In the order of their use: each pass's, last leg first, and then those that untangle."""
    angles = []
    length = 4 if size & 0x2AA0 else 2
    while length < size // 2:
        for angle in range(0, size // 4, size // (4 * length)):
            angles += [3 * angle, angle, 2 * angle]
        length *= 4
    for angle in angles + list(range(1, size // 4 + 1)):
        cos, sin = sine(wave, angle + size // 4), sine(wave, angle)
        yield cos
        yield sin - cos
        yield sin + cos
