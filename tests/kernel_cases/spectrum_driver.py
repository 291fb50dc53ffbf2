"""The spectrum pack by itself, as a job of `driver.py`."""

from array import array

from bitgist_device.kernels.spectrum import Spectrum


def band_levels(tier, options, sections, data, sums):
    """The totals, levels and means of all channels of a block."""
    samples, channels = array("h", bytearray(data)), options["channels"]
    plan = Spectrum(len(samples) // channels, channels, options["table"], options["mean_every"])
    levels, means, steps = array("h", [0] * plan.bands), array("h", [0] * channels), []
    for channel in range(channels):
        steps += plan.add(samples, channel, memoryview(means)[channel:])
    locked(tier.bind(steps, "spectrum"))
    totals = list(plan.totals)
    locked(tier.bind(plan.finish(levels), "spectrum"))
    assert not any(tier.faults.values()) and not any(plan.totals)
    return [totals, list(levels), list(means)]


try:
    from driver import locked
except ImportError:
    from kernel_cases.driver import locked
