"""What the ladder kernels compute. A level is a signed byte."""

from bitgist_device.hints import Job
from bitgist_device.kernels.numbers import signed
from bitgist_shared.ladders import BLOCK, DENSE, POSITIONS, RUNGS, TAPS


def average_frames(job: "Job") -> None:
    """A frame is the sum of `step` samples, shifted down."""
    samples, channels, step, shift, frames, count = job
    for frame in range(count):
        for channel in range(channels):
            at = frame * step * channels + channel
            total = 0
            for _ in range(step):
                total += samples[at]
                at += channels
            frames[frame * channels + channel] = total >> shift


def scale_levels(job: "Job") -> None:
    """Each band has its scaling. With a `row`, a level is made of 2 x 2 values."""
    values, bands, count, row, scalings, levels = job
    for index in range(count):
        at = 4 * (index % bands)
        centre = signed(scalings, at >> 1)
        total = values[index] - centre
        if row:
            top = 2 * index + 2 * index // row * row
            total = values[top] + values[top + 1] + values[top + row] + values[top + row + 1]
            total -= 4 * centre
        levels[index] = max(-128, min(127, total * scalings[at + 2] >> scalings[at + 3])) & 255


def climb_features(job: "Job") -> None:
    """A unit's value is 4 times the rungs that its sum passes."""
    levels, records, units, dense, values = job
    for unit in range(units):
        values[unit] = 4 * _rungs(levels, 0, records, unit * (10 if dense else 14), dense)


def climb_frames(job: "Job") -> None:
    """A unit's value is the root of the rungs that it passes at all positions, `step` levels apart.

    `levels` begins three positions early. After the values comes each unit's count at the positions
    that the next window shares, which it does if `fresh[0]`, its new frames, is `shared`.
    """
    levels, _, step, records, units, values, fresh, shared, _, roots = job
    for unit in range(units):
        count = values[units + unit] if fresh[0] == shared else 0
        values[units + unit] = 0
        for position in range(POSITIONS - BLOCK if fresh[0] == shared else 0, POSITIONS):
            rungs = _rungs(levels, (position + 3) * step, records, 14 * unit, False)
            count += rungs
            values[units + unit] += rungs if position >= BLOCK else 0
        values[unit] = roots[count]


def _rungs(levels: bytearray, first: int, records: memoryview, at: int, dense: bool) -> int:
    total = -4 * (signed(records, at >> 1) >> 6)
    for tap in range(DENSE if dense else TAPS):
        factor = (records[at + 2 + (tap >> 1)] >> 4 * (tap & 1) & 15 ^ 8) - 8
        total += factor * ((levels[tap if dense else first + records[at + 6 + tap]] ^ 128) - 128)
    return max(0, min(RUNGS, total * (records[at] & 63) >> 8))
