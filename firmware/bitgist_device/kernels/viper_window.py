"""Sensor bytes to samples, and samples to features."""

from array import array

import micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32

_SUMS = array("i", bytes(4 * 20))  # one channel's features, before their logarithms


@micropython.viper
def push(job: object, block: ptr8, offered: int) -> bool:
    state = ptr32(job[0])
    channels = int(job[3])
    filled = state[0]
    out = ptr16(int(ptr16(job[1])) + 2 * filled * channels)
    routes = int(ptr16(job[2]))
    end = routes + 8 * channels
    stride = int(job[4])
    clip = int(job[5])
    last = filled + offered
    if last > int(job[6]):
        last = int(job[6])
    while filled < last:
        peak = 0
        route = ptr16(routes)
        while int(route) != end:
            value = block[route[0]] + ((block[route[1]] ^ 128) - 128 << 8)
            size = (value ^ value >> 16) - (value >> 16)
            if size > peak:
                peak = size
            value = value * route[2] + (1 << route[3] >> 1) >> route[3]
            if value + 32768 >> 16:
                value = 32767 ^ value >> 31
            out[0] = value
            out = ptr16(int(out) + 2)
            route = ptr16(int(route) + 8)
        if peak >= clip and not state[1] + 1 >> 30:
            state[1] += 1
        if peak > state[2]:
            state[2] = peak
        block = ptr8(int(block) + stride)
        filled += 1
    state[0] = filled
    return filled >= int(job[7])


@micropython.viper
def move(job: object) -> object:
    source = ptr16(job[0])
    destination = ptr16(job[1])
    for index in range(int(job[2])):
        destination[index] = source[index]


def extract(job: "object") -> None:
    samples, work = job[0], job[4]
    at = 0
    for channel in range(job[2]):
        at = _finish(samples, work, job, channel, at, _octaves(samples, work, job, channel))
    _pairs(job, at)


@micropython.viper
def _octaves(at: ptr16, out: ptr16, job: object, channel: int) -> int:
    """Put a channel's mean, range and octaves in _SUMS, and write its outline.

    Returns where the octaves end. One more than the count of rises comes next, or 0.
    """
    window = int(job[1])
    step = 2 * int(job[2])
    at = ptr16(int(at) + 2 * channel)
    work = out
    sums = ptr32(_SUMS)
    total = most = 0
    least = 65535
    end = int(work) + 2 * window
    while int(out) - end:
        out[0] = at[0] ^ 32768
        total += out[0]
        if out[0] - least >> 16:
            least = out[0]
        if most - out[0] >> 16:
            most = out[0]
        at = ptr16(int(at) + step)
        out = ptr16(int(out) + 2)
    mean = total // window
    sums[0] = mean ^ 32768
    sums[1] = least ^ 32768
    sums[2] = most ^ 32768

    points = int(job[8])
    outline = ptr16(int(ptr16(job[3])) + 2 * (int(job[9]) + channel * points))
    rises = -1
    count = 8
    length = window
    while length > 1:
        if length == points:
            for index in range(points):
                outline[index] = work[index] - mean >> 1
        if length >= 4:
            if count == 10:
                rises = 0
                for index in range(length - 1):
                    rises -= work[index] - work[index + 1] >> 16
            total = 0
            at = work
            end = int(work) + 2 * length - 4
            while int(at) - end:
                value = at[1] * -2 + at[0] + at[2]
                total = (value >> 20 | 1) * value + total
                at = ptr16(int(at) + 2)
            sums[count] = total
            count += 1
        length >>= 1
        at = out = work
        end = int(work) + 2 * length
        while int(out) - end:
            out[0] = at[0] + at[1] >> 1
            at = ptr16(int(at) + 4)
            out = ptr16(int(out) + 2)
    sums[count] = rises + 1
    return count


@micropython.viper
def _finish(at: ptr16, out: ptr16, job: object, channel: int, start: int, octaves_end: int) -> int:
    """Measure a channel against its mean, and write its features. Returns where they end."""
    window = int(job[1])
    step = 2 * int(job[2])
    at = ptr16(int(at) + 2 * channel)
    work = out
    sums = ptr32(_SUMS)
    mean = sums[0] ^ 32768
    above = highs = falls = running = top = bottom = bits = 0
    end = int(out) + 2 * window
    while int(out) - end:
        value = (at[0] ^ 32768) - mean
        # The running sum turns only where the samples cross the mean.
        if value - 1 >> 20:
            if bits & 1:
                falls += 1
                above += running
                if running > top:
                    top = running
            bits <<= 1
        else:
            if not bits & 1:
                above -= running
                if running < bottom:
                    bottom = running
            bits = (bits << 1) + 1
            highs += 1
        running += value
        out[0] = bits  # whether each of the last 16 samples was high
        at = ptr16(int(at) + step)
        out = ptr16(int(out) + 2)
    if bits & 1:
        above += running
    sums[3] = 2 * above - running
    sums[4] = highs
    sums[5] = 2 * falls + (bits & 1) - work[0]
    sums[6] = top if top > running else running
    sums[7] = 0 - bottom  # the sum ends at 0 or above

    span = int(job[6]) >> 1
    masks = ptr16(int(ptr16(job[5])) + 4 * span * channel)
    lag = int(job[7])
    index = 0
    while window > lag:
        kept = 65535 if window - lag >= 16 else (1 << window - lag) - 1
        masks[index] = work[window - 1] & kept
        masks[index + span] = work[window - 1 - lag] & kept
        window -= 16
        index += 1

    features = ptr16(job[3])
    for index in range(octaves_end):
        value = sums[index]
        if value and (index == 3 or index > 5):
            top = 48
            while value >> 8:
                value >>= 4
                top += 64
            while value >> 5:
                value >>= 1
                top += 16
            while not value >> 4:
                value <<= 1
                top -= 16
            value += top
        features[start] = value
        start += 1
    if sums[octaves_end]:
        features[start] = sums[octaves_end] - 1
        start += 1
    return start


@micropython.viper
def _pairs(job: object, start: int) -> object:
    bits = 0
    channels = int(job[2])
    out = ptr16(int(ptr16(job[3])) + 2 * start)
    fives = 0x15555555
    fives |= fives << 2
    masks = int(ptr32(job[5]))
    span = int(job[6])
    used = (int(job[1]) - int(job[7]) + 31 >> 5) * 4
    for first in range(channels):
        for second in range(first + 1, first - first % 6 + 6):
            if second >= channels:
                break
            # Both now, then the first now and the second before, then the other way round.
            for turn in range(3):
                one = masks + span * (2 * first + (turn >> 1))
                other = masks + span * (2 * second + (turn & 1))
                end = one + used
                total = 0
                while one - end:
                    bits = ptr32(one)[0] ^ ptr32(other)[0]
                    bits -= bits >> 1 & fives
                    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
                    total += (bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 63
                    one += 4
                    other += 4
                if turn == 2:
                    out[1] -= total
                else:
                    out[turn] = total
            out = ptr16(int(out) + 4)
