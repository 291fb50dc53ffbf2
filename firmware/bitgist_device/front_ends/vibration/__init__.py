"""Band levels of vibration, as the host's front_ends/vibration.py defines them."""

from array import array
from math import pi

from bitgist_device.front_ends.vibration.bands import Bands
from bitgist_device.hints import Any, InputView, Job, Tier
from bitgist_device.kernels.spectrum import Spectrum
from bitgist_device.samples import zeros
from bitgist_shared.front_ends.vibration import MM_S2, SLOWEST_HZ
from bitgist_shared.spectrum import OCTAVE, UNIT_LEVEL


def build(tier: "Tier", view: "InputView", block: int) -> Bands:
    front = Bands(tier, view, block)
    layout: Any = view.layout
    samples, size, channels = front.buffer.samples, layout.size, view.channels
    levels, means = memoryview(front.levels), memoryview(front.means)
    if layout.high:
        front.decimated = zeros("h", size * channels)
    low = Spectrum(size, channels, layout.low)
    adding: list[Job] = []
    for index, axis in enumerate(layout.axes):
        adding += low.add(front.decimated or samples, axis, means[index:])
    finishing = low.finish(levels)
    if layout.high:
        high = Spectrum(size, channels, layout.high)
        for axis in layout.axes:
            for part in range(layout.decimation // 2):
                adding += high.add(samples, part * size * channels + axis)
        finishing += high.finish(levels[layout.low_bands :])
    front.add, front.finish = tier.bind(adding, "spectrum"), tier.bind(finishing, "spectrum")
    _give_units(front, view)
    return front


def _give_units(front: Bands, view: "InputView") -> None:
    """Work out what the host's `Vibration.edges` and `velocity` do, for a fleet's messages."""
    layout: Any = view.layout
    bin_hz, low = view.rate_hz / (layout.size * layout.decimation), layout.low
    bins: list[int] = []
    for table, first, times in (low, 1 + 3 * low[0], 1), (layout.high, 0, layout.decimation):
        for at in range(first, len(table), 4):
            bins[-1:] = [times * table[at + 1], times * table[at + 2]]
    front.edges_hz = array("f", [(each - 0.5) * bin_hz for each in bins])
    axis, described = layout.axes[0], view.described()
    if described and described[axis][1] in MM_S2 and view.rate_hz >= SLOWEST_HZ:
        counts = 4 / layout.size * (2 ** (-UNIT_LEVEL / OCTAVE) / (3 * layout.blocks)) ** 0.5
        mm_s2 = counts / view.scaling(axis)[0] * MM_S2[described[axis][1]]
        front.least_mm_s = mm_s2 / (2 * pi * low[1] * bin_hz)
