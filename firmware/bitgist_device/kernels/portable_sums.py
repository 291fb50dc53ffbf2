"""Features into running sums, and to the nearest centroid."""

from bitgist_device.kernels.portable_numbers import add, multiply, product, signed, small, unsigned
from bitgist_shared.sketchers import CENTRE_FRACTION, DITHER_SHIFT, LARGEST_ANOMALY, LARGEST_GAP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    from bitgist_device.kernels import Job


def admit(job: "Job") -> bool:
    """Count a window. If the counter is full, end the program instead."""
    (windows,) = job
    if unsigned(windows, 0) & unsigned(windows, 1) == 65535:
        return True
    add(windows, 0, 4, 1)
    return False


def tally(job: "Job") -> None:
    code, groups, width, counts = job
    for group in range(groups):
        add(counts, 4 * (group << width | code[group]), 4, 1)


def scale_down(job: "Job") -> None:
    features, count, shifts, scaled = job
    for index in range(count):
        scaled[index] = features[index] >> shifts[index]


def project(job: "Job") -> None:
    values, count, matrix, rows, bias, post, reduced = job
    for row in range(rows):
        multiply(
            matrix, rows, row, values, count, unsigned(bias, 2 * row), signed(bias, 2 * row + 1)
        )
        low, high = product
        if post >= 16:
            reduced[row] = high >> (post - 16)
        else:
            high = max(-2 << post, min(high, 1 << post))  # beyond this it saturates anyway
            reduced[row] = max(-32768, min((high << (16 - post)) + (low >> post), 32767))


def count_bits(job: "Job") -> None:
    values, count, matrix, rows, dithers, shift, counts = job
    spread = max(0, shift - DITHER_SHIFT)
    for row in range(rows):
        dither = unsigned(dithers, row)
        low = (dither & (65535 >> spread)) << spread
        multiply(matrix, rows, row, values, count, low, dither >> (16 - spread))
        now = product[shift >> 4] >> (shift & 15) & 1
        below = product[(shift - 1) >> 4] >> ((shift - 1) & 15) & 1
        if now:
            add(counts, 8 * row, 4, 1)
        if now != below:  # adding a quarter period carries into the bit when the one below is set
            add(counts, 8 * row + 4, 4, 1)


def add_moments(job: "Job") -> None:
    values, count, totals, squares, ranges = job
    for index in range(count):
        value = values[index]
        add(totals, 8 * index, 8, value)
        add(squares, 8 * index, 8, value * (value >> 1))  # in two parts: (-32768)**2 is 2**30
        add(squares, 8 * index, 8, value * (value - (value >> 1)))
        _raise_to(ranges, 2 * index, 32767 - value)
        _raise_to(ranges, 2 * index + 1, 32768 + value)


def keep_far(job: "Job") -> None:
    """Add the sample to the far list, in place of the nearest one if the list is full."""
    values, count, centre, length, used, distances, samples = job
    distance = 0
    for index in range(count):
        distance += abs(values[index] - signed(centre, index))
    slot = unsigned(used, 0)
    if slot < length and not unsigned(used, 1):
        add(used, 0, 4, 1)
    else:
        slot = -1
        least = distance
        for other in range(length):
            far = unsigned(distances, 2 * other) | distances[4 * other + 2] << 16
            if far < least or (far == least and _precedes(samples, other, slot, values, count)):
                slot = other
                least = far
        if slot < 0:
            return
    _put(distances, 2 * slot, distance)
    _put(distances, 2 * slot + 1, distance >> 16)
    for index in range(count):
        _put(samples, slot * count + index, values[index])


def nearest(job: "Job") -> None:
    """Set the verdict's byte 4 to the state, and its last halfword to the anomaly."""
    values, count, centres, states, shift, units, verdict = job
    least = state = 0
    for other in range(states):
        distance = 0
        for index in range(count):
            offset = (values[index] << CENTRE_FRACTION) - small(centres, other * count + index)
            gap = min(abs(offset) >> shift, LARGEST_GAP)
            distance += gap * gap
        if distance < least or not other:
            least = distance
            state = other
    verdict[4] = state
    _put(verdict, 3, min(least // small(units, state), LARGEST_ANOMALY))


def _precedes(samples: memoryview, one: int, other: int, values: "array[int]", count: int) -> bool:
    """Whether one slot's sample sorts before another's. Slot -1 holds `values`."""
    for index in range(count):
        first = signed(samples, one * count + index)
        second = values[index] if other < 0 else signed(samples, other * count + index)
        if first != second:
            return first < second
    return False


def _raise_to(data: memoryview, index: int, value: int) -> None:
    if value > unsigned(data, index):
        _put(data, index, value)


def _put(data: memoryview, index: int, value: int) -> None:
    data[2 * index] = value & 255
    data[2 * index + 1] = value >> 8 & 255
