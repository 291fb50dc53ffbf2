"""The core kernels for MicroPython's viper compiler, which makes machine code of 32 or 64 bits.

Viper reads memory unsigned, so an int16 is often worked on as `value ^ 32768`, which keeps its
order. A constant of 2**30 or more is an object, so it is made in two steps. For speed:

- only a function's first two variables get registers, so the hottest loops take pointers first;
- the compound side of an operator goes on the left, or the other side is put on the stack;
- a shift or a subtraction is a cheaper condition than a comparison.
"""

from array import array

import micropython
from micropython import const

from bitgist_device.hints import object, ptr8, ptr16, ptr32, uint

_SUMS = array("i", bytes(4 * 20))  # one channel's features, before their logarithms
_BATCH = const(64)
_PRODUCTS = array("i", bytes(4 * _BATCH))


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


def tap_bits(job: "object") -> None:
    _tap_bits(job[5], job[0], job)


@micropython.viper
def _tap_bits(at: ptr8, x: ptr16, job: object) -> object:
    code = int(ptr8(job[1]))
    end = code + int(job[2])
    width_bytes = 2 * int(job[3])
    threshold = int(ptr16(job[4]))
    taps = int(job[6])
    narrow = 2 - int(job[7])
    fewer = 4 - taps
    while code - end:
        pattern = 0
        stop = threshold + width_bytes
        while threshold - stop:
            if fewer:  # not what `train` makes
                total = 0
                for tap in range(taps):
                    index = at[0] if narrow else ptr16(at)[0] >> 1
                    total += ((x[index] ^ 32768) - 32768) * (1 - (tap << 1 & 2))
                    at = ptr8(int(at) + 2 - narrow)
            elif narrow:
                total = (
                    (x[at[0]] ^ 32768)
                    - (x[at[1]] ^ 32768)
                    + (x[at[2]] ^ 32768)
                    - (x[at[3]] ^ 32768)
                )
                at = ptr8(int(at) + 4)
            else:
                total = (
                    (ptr16(int(x) + ptr16(at)[0])[0] ^ 32768)
                    - (ptr16(int(x) + ptr16(at)[1])[0] ^ 32768)
                    + (ptr16(int(x) + ptr16(at)[2])[0] ^ 32768)
                    - (ptr16(int(x) + ptr16(at)[3])[0] ^ 32768)
                )
                at = ptr8(int(at) + 8)
            pattern = ((ptr16(threshold)[0] ^ 32768) - 32768 - total >> 20 & 1) + pattern + pattern
            threshold += 2
        ptr8(code)[0] = pattern
        code += 1


@micropython.viper
def score(job: object) -> object:
    """A row's nibbles are added a byte apart, 17 rows at a time, which is all that a byte holds."""
    at = int(ptr8(job[0]))
    table = int(ptr8(job[3]))
    code = at
    end = code + int(job[1])
    width = int(job[2])
    left = int(job[4])
    scores = ptr32(job[5])
    for index in range(left):
        scores[index] = 0
    lanes = 0x0F0F0F0F
    while left > 0:
        shift = 2 if left > 6 else 1 if left > 2 else 0
        step = 1 << width + shift
        classes = 2 << shift if left >> shift + 1 else left
        at = code
        while at - end:
            stop = at + 17 if end - at > 17 else end
            every = odd = 0
            while at - stop:
                if shift >> 1:
                    row = ptr32((ptr8(at)[0] << 2) + table)[0]
                elif shift:
                    row = ptr16((ptr8(at)[0] << 1) + table)[0]
                else:
                    row = ptr8(table + ptr8(at)[0])[0]
                odd = (row >> 4 & lanes) + odd
                every += row
                table += step
                at += 1
            every -= odd << 4
            out = int(scores)
            stop = out + 4 * classes
            while out - stop:
                ptr32(out)[0] = (every & 255) + ptr32(out)[0]
                row = every >> 8
                every = odd
                odd = row
                out += 4
        scores = ptr32(int(scores) + 4 * classes)
        left -= classes


@micropython.viper
def judge(job: object) -> object:
    scores = ptr32(job[0])
    label = second = 0
    for other in range(1, int(job[1])):
        if scores[other] > scores[label]:
            second = scores[label]
            label = other
        elif scores[other] > second:
            second = scores[other]
    steps = (scores[label] - second) // int(job[2])
    verdict = ptr8(job[4])
    verdict[0] = label
    verdict[1] = ptr8(job[3])[steps if steps < 31 else 31]
    verdict[2] = 0


@micropython.viper
def check_novelty(job: object) -> object:
    at = int(ptr8(job[0]))
    table = int(ptr8(job[3]))
    groups = int(job[1])
    width = int(job[2])
    limit = int(job[5])
    verdict = ptr8(job[6])
    pair = verdict[0] >> 1
    apart = pair ^ int(job[4]) + 1 >> 1  # its top bit is the width of the winner's plane
    shift = 2 if apart > 3 else apart >> 1
    within = pair & (1 << shift) - 1
    table += (pair - within) * (groups << width) + within
    step = 1 << width + shift
    nibble = 240 if verdict[0] & 1 else 15
    end = at + groups
    while at - end:
        if not ptr8((ptr8(at)[0] << shift) + table)[0] & nibble:
            limit -= 1
        table += step
        at += 1
    if limit < 0:
        verdict[2] = 1


@micropython.viper
def check_guard(job: object) -> object:
    at = int(ptr16(job[0]))
    guard = int(ptr16(job[2]))
    end = at + 2 * int(job[1])
    limit = int(job[3])
    flip = 32768
    while at - end:
        value = ptr16(at)[0] ^ flip
        limit += (value - (ptr16(guard)[0] ^ flip) | (ptr16(guard)[1] ^ flip) - value) >> 16
        at += 2
        guard += 4
    if limit < 0:
        ptr8(job[4])[2] = 1


@micropython.viper
def check_floor(job: object) -> object:
    scores = ptr32(job[0])
    verdict = ptr8(job[3])
    short = ptr32(job[2])[verdict[0]]
    for other in range(int(job[1])):
        if short > 0:
            short -= scores[verdict[0]] - scores[other]
    if short > 0:
        verdict[2] = 1


@micropython.viper
def weigh_rows(job: object) -> object:
    """Sums are halfwords, two to a word, which hold 64 values."""
    row = value = 0
    table = int(ptr8(job[1]))
    scores = ptr32(job[5])
    left = int(job[6])
    for label in range(left):
        scores[label] = scores[label] * int(job[4]) + ptr32(job[3])[label]
    lanes = 0x000F000F
    while left > 0:
        at = int(ptr8(job[0]))
        end = at + int(job[2])
        wide = left + 3 >> 3
        row_bytes = 4 if wide else 2
        while at - end:
            stop = at + 64 if end - at > 64 else end
            sum0 = sum1 = sum2 = sum3 = 0
            while at - stop:
                value = ptr8(at)[0]
                if value:
                    row = ptr32(table)[0] if wide else ptr16(table)[0]
                    sum0 = (row & lanes) * value + sum0
                    sum1 = (row >> 4 & lanes) * value + sum1
                    sum2 = (row >> 8 & lanes) * value + sum2
                    sum3 = (row >> 12 & lanes) * value + sum3
                table += row_bytes
                at += 1
            for label in range(left if left < 8 else 8):
                scores[label] = (sum0 & 65535) + scores[label]
                row = sum0 >> 16
                sum0 = sum1
                sum1 = sum2
                sum2 = sum3
                sum3 = row
        scores = ptr32(int(scores) + 32)
        left -= 8


@micropython.viper
def _multiply(values: ptr16, matrix: ptr8, job: object, first: int) -> object:
    """Fill _PRODUCTS with the rows from `first` on. A job begins: values, count, matrix, rows."""
    start = int(values)
    count = int(job[1])
    end = start + 2 * count
    matrix = ptr8(int(matrix) + first * count)
    left = int(job[3]) - first
    if left > _BATCH:
        left = _BATCH
    out = ptr32(_PRODUCTS)
    bias = 0  # what the 128 in every weight adds
    while int(values) - end:
        bias = ((values[0] ^ 32768) - 32768 << 7) + bias
        values = ptr16(int(values) + 2)
    while left > 3:
        a = b = c = d = 0
        values = ptr16(start)
        while int(values) - end:
            value = (values[0] ^ 32768) - 32768
            a = value * matrix[0] + a
            b = value * matrix[1] + b
            c = value * matrix[2] + c
            d = value * matrix[3] + d
            values = ptr16(int(values) + 2)
            matrix = ptr8(int(matrix) + 4)
        out[0] = a - bias
        out[1] = b - bias
        out[2] = c - bias
        out[3] = d - bias
        out = ptr32(int(out) + 16)
        left -= 4
    band = int(matrix)
    for row in range(left):
        a = 0
        values = ptr16(start)
        matrix = ptr8(band + row)
        while int(values) - end:
            a = ((values[0] ^ 32768) - 32768) * matrix[0] + a
            values = ptr16(int(values) + 2)
            matrix = ptr8(int(matrix) + left)
        out[row] = a - bias


@micropython.viper
def dense_bits(job: object) -> object:
    products = ptr32(_PRODUCTS)
    thresholds = ptr32(job[4])
    left = width = int(job[5])
    code = int(ptr8(job[6]))
    sign = 1
    sign <<= 31
    pattern = 0
    for row in range(int(job[3])):
        if not row & _BATCH - 1:
            _multiply(job[0], job[2], job, row)
        pattern += pattern
        if uint(products[row & _BATCH - 1] ^ sign) > uint(thresholds[row] ^ sign):
            pattern += 1
        left -= 1
        if not left:
            ptr8(code)[0] = pattern
            code += 1
            left = width
            pattern = 0


@micropython.viper
def project(job: object) -> object:
    _multiply(job[0], job[2], job, 0)  # there are at most _BATCH dimensions
    products = ptr32(_PRODUCTS)
    bias = ptr32(job[4])
    post = int(job[5])
    reduced = ptr16(job[6])
    sign = 1
    sign <<= 31
    for row in range(int(job[3])):
        products[row] += bias[row]  # through memory, so that it wraps on 64 bits too
        value = (products[row] ^ sign) - sign >> post
        reduced[row] = 32767 ^ value >> 31 if value + 32768 >> 16 else value


@micropython.viper
def count_bits(job: object) -> object:
    counts = ptr32(job[6])
    turn = 0
    products = ptr32(_PRODUCTS)
    dithers = ptr16(job[4])
    shift = int(job[5])
    spread = shift - 15 if shift > 15 else 0
    for row in range(int(job[3])):
        if not row & _BATCH - 1:
            _multiply(job[0], job[2], job, row)
        turn = products[row & _BATCH - 1] + (dithers[row] << spread) >> shift - 1
        counts[0] += turn >> 1 & 1
        counts[1] += turn + 1 >> 1 & 1
        counts = ptr32(int(counts) + 8)


@micropython.viper
def admit(job: object) -> bool:
    halves = ptr16(job[0])
    if halves[0] & halves[1] == 65535:
        return True
    ptr32(halves)[0] += 1
    return False


@micropython.viper
def tally(job: object) -> object:
    at = int(ptr8(job[0]))
    counts = int(ptr32(job[3]))
    end = at + int(job[1])
    step = 4 << int(job[2])
    while at - end:
        ptr32(counts + (ptr8(at)[0] << 2))[0] += 1
        counts += step
        at += 1


@micropython.viper
def scale_down(job: object) -> object:
    features = ptr16(job[0])
    shifts = ptr8(job[2])
    scaled = ptr16(job[3])
    for index in range(int(job[1])):
        scaled[index] = (features[index] ^ 32768) - 32768 >> shifts[index]


@micropython.viper
def add_moments(job: object) -> object:
    values = ptr16(job[0])
    totals = int(ptr16(job[2]))
    squares = int(ptr16(job[3]))
    ranges = ptr16(job[4])
    for index in range(int(job[1])):
        rising = values[index] ^ 32768
        if rising ^ 65535 > ranges[2 * index]:
            ranges[2 * index] = rising ^ 65535
        if rising > ranges[2 * index + 1]:
            ranges[2 * index + 1] = rising
        total = rising - 32768
        square = total * total
        for _ in range(4):  # halfwords, whose carries fit on any machine
            total += ptr16(totals)[0]
            square += ptr16(squares)[0]
            ptr16(totals)[0] = total
            ptr16(squares)[0] = square
            total >>= 16
            square >>= 16
            totals += 2
            squares += 2


@micropython.viper
def keep_far(job: object) -> object:
    values = ptr16(job[0])
    count = int(job[1])
    centre = ptr16(job[2])
    length = int(job[3])
    used = ptr32(job[4])
    distances = ptr32(job[5])
    samples = int(ptr16(job[6]))
    distance = 0
    for index in range(count):
        gap = (values[index] ^ 32768) - (centre[index] ^ 32768)
        distance += gap * (gap >> 16 | 1)
    slot = used[0]
    if uint(slot) < uint(length):
        used[0] = slot + 1
    else:
        slot = -1
        least = distance
        nearest = values
        for other in range(length):
            if uint(distances[other]) <= uint(least):
                sample = ptr16(samples + 2 * other * count)
                gap = distances[other] - least
                index = 0
                while index < count and not gap:
                    gap = (sample[index] ^ 32768) - (nearest[index] ^ 32768)
                    index += 1
                if gap < 0:
                    slot = other
                    least = distances[other]
                    nearest = sample
    if slot >= 0:
        distances[slot] = distance
        for index in range(count):
            ptr16(samples)[slot * count + index] = values[index]


@micropython.viper
def nearest(job: object) -> object:
    gap = 0
    centre = int(ptr32(job[2]))
    values = int(ptr16(job[0]))
    end = values + 2 * int(job[1])
    shift = int(job[4])
    sign = 1
    sign <<= 31
    least = state = 0
    for other in range(int(job[3])):
        distance = 0
        at = values
        while at - end:
            gap = ((ptr16(at)[0] ^ 32768) - 32768 << 4) - (ptr32(centre)[0] ^ sign) + sign
            gap = gap * (gap >> 24 | 1) >> shift
            if gap >> 12:
                gap = 4095
            distance += gap * gap
            at += 2
            centre += 4
        if distance < least or not other:
            least = distance
            state = other
    least //= ptr32(job[5])[state]
    if least >> 16:
        least = 65535
    verdict = ptr8(job[6])
    verdict[4] = state
    verdict[6] = least
    verdict[7] = least >> 8
