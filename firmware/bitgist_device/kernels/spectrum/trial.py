"""Both kinds of first pass, and sums of blocks that differ in level."""

from array import array

from bitgist_device.hints import Job
from bitgist_device.kernels.spectrum import Spectrum


def steps(noise: bytearray) -> "list[Job]":
    levels, totals = array("h", (0, 0)), array("i", (99, 50, 1 << 28, 30))
    found = []
    for size in 32, 64:
        plan = Spectrum(size, 64 // size, (1, 1, 3, 32768, 2, 2, 16, 9999, 9, 12, 5), size // 32)
        plan.totals = totals
        found += plan.add(array("h", noise), 0, levels)
    return found + plan.finish(levels)
