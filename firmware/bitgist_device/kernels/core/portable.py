"""What the core kernels compute. The host's `summary` front end defines the features."""

from bitgist_device.hints import Job, array
from bitgist_device.kernels.numbers import add, bit_length, put, signed, small, unsigned
from bitgist_shared.front_ends.summary import PAIR_GROUP, RISING_OCTAVE, SHORTEST_OCTAVE
from bitgist_shared.models import CONFIDENCE_STEPS
from bitgist_shared.sketchers import CENTRE_FRACTION, DITHER_SHIFT, LARGEST_ANOMALY, LARGEST_GAP

_MOST_CLIPPED = (1 << 30) - 1
_ONES = b"\0\1\1\2\1\2\2\3\1\2\2\3\2\3\3\4"  # in a nibble
_product = [0, 0]  # what `_multiply` gives: the unsigned low half, and the signed high half


def push(job: "Job", block: bytearray, count: int) -> bool:
    """Append the samples that there is room for. True when a whole window is there."""
    state, samples, routes, channels, stride, clip, capacity, window = job
    filled = state[0]
    for sample in range(min(count, capacity - filled)):
        start = sample * stride
        peak = 0
        for channel in range(channels):
            route = 4 * channel
            raw = block[start + routes[route]] | block[start + routes[route + 1]] << 8
            raw = (raw ^ 32768) - 32768
            peak = max(peak, abs(raw))
            value = raw * routes[route + 2]
            shift = routes[route + 3]
            if shift:
                value = ((value >> (shift - 1)) + 1) >> 1
            samples[filled * channels + channel] = max(-32768, min(value, 32767))
        filled += 1
        if peak >= clip and state[1] < _MOST_CLIPPED:
            state[1] += 1
        if peak > state[2]:
            state[2] = peak
    state[0] = filled
    return bool(filled >= window)


def move(job: "Job") -> None:
    """Copy int16 values, the first one first."""
    source, destination, count = job
    for index in range(count):
        destination[index] = source[index]


def extract(job: "Job") -> None:
    """`work` holds an octave, and `masks` two runs of `span` bytes a channel."""
    samples, window, channels, features, work, masks, span, lag, points, outline = job
    at = 0
    for channel in range(channels):
        for time in range(window):
            work[time] = samples[time * channels + channel]
        mean = _summarise(work, features, at)
        _mark_highs(work, lag, window - lag, mean, masks, 2 * channel * span)
        _mark_highs(work, 0, window - lag, mean, masks, (2 * channel + 1) * span)
        at += 8
        rising = -1
        length = window
        while length > 1:
            if length >= SHORTEST_OCTAVE:
                features[at] = _ilog(_bends(work, length))
                at += 1
                if length == window >> RISING_OCTAVE:
                    rising = _rises(work, length)
            if length == points:
                for index in range(points):
                    features[outline + channel * points + index] = (work[index] - mean) >> 1
            length >>= 1
            for index in range(length):
                work[index] = (work[2 * index] + work[2 * index + 1]) >> 1
        if rising >= 0:
            features[at] = rising
            at += 1

    used = (window - lag + 7) >> 3
    for first in range(channels):
        for second in range(first + 1, min(channels, (first // PAIR_GROUP + 1) * PAIR_GROUP)):
            a = 2 * first * span
            b = 2 * second * span
            features[at] = _differing(masks, a, b, used)
            leading = _differing(masks, a, b + span, used)
            features[at + 1] = leading - _differing(masks, b, a + span, used)
            at += 2


def _summarise(values: "array[int]", features: "array[int]", at: int) -> int:
    """Write a channel's first eight features, and return its mean."""
    mean = sum(values) // len(values)
    movement = highs = crossings = running = top = bottom = 0
    was_high = values[0] > mean
    for value in values:
        is_high = value > mean
        highs += is_high
        crossings += is_high != was_high
        was_high = is_high
        movement += abs(value - mean)
        running += value - mean
        if running > top:
            top = running
        elif running < bottom:
            bottom = running
    features[at] = mean
    features[at + 1] = min(values)
    features[at + 2] = max(values)
    features[at + 3] = _ilog(movement)
    features[at + 4] = highs
    features[at + 5] = crossings
    features[at + 6] = _ilog(top)
    features[at + 7] = _ilog(-bottom)
    return mean


def _mark_highs(
    values: "array[int]", start: int, count: int, mean: int, masks: bytearray, at: int
) -> None:
    bits = 0
    for index in range(count):
        bits += bits + (values[start + index] > mean)
        if index & 7 == 7 or index == count - 1:
            masks[at + (index >> 3)] = bits
            bits = 0


def _bends(values: "array[int]", count: int) -> int:
    total = 0
    for index in range(count - 2):
        total += abs(values[index] - 2 * values[index + 1] + values[index + 2])
    return total


def _rises(values: "array[int]", count: int) -> int:
    total = 0
    for index in range(count - 1):
        total += values[index + 1] > values[index]
    return total


def _differing(masks: bytearray, first: int, second: int, count: int) -> int:
    total = 0
    for index in range(count):
        bits = masks[first + index] ^ masks[second + index]
        total += _ONES[bits & 15] + _ONES[bits >> 4]
    return total


def _ilog(value: int) -> int:
    top = bit_length(value) - 1
    leading_bits = value >> top - 4 if top > 4 else value << 4 - top
    return 16 * top + leading_bits - 16 if value else 0


def tap_bits(job: "Job") -> None:
    features, code, groups, width, thresholds, indices, taps, index_bytes = job
    bit = at = 0
    for group in range(groups):
        pattern = 0
        for _ in range(width):
            total = 0
            for _ in range(taps):
                index = indices[at] if index_bytes == 1 else indices[at] >> 1 | indices[at + 1] << 7
                total = features[index] - total  # the last tap is added, the one before taken away
                at += index_bytes
            if not taps & 1:
                total = -total
            threshold = ((thresholds[bit] | thresholds[bit + 1] << 8) ^ 32768) - 32768
            pattern += pattern + (total > threshold)
            bit += 2
        code[group] = pattern


def dense_bits(job: "Job") -> None:
    _, _, _, rows, thresholds, width, code = job
    for group in range(rows // width):
        pattern = 0
        for bit in range(group * width, (group + 1) * width):
            _multiply(job, bit, 0, 0)
            lead = _product[1] - signed(thresholds, 2 * bit + 1)
            pattern += pattern + ((lead or _product[0] - unsigned(thresholds, 2 * bit)) > 0)
        code[group] = pattern


def score(job: "Job") -> None:
    """Sum each class's nibbles."""
    code, groups, width, tables, classes, scores = job
    for label in range(0, classes, 2):
        step = _row_bytes(label, classes)
        at = _column(label, step, groups << width)
        even = odd = 0
        for group in range(groups):
            pair = tables[at + (group << width | code[group]) * step]
            even += pair & 15
            odd += pair >> 4
        scores[label] = even
        if label + 1 < classes:
            scores[label + 1] = odd


def judge(job: "Job") -> None:
    scores, classes, margin_step, confidences, verdict = job
    label = second = 0
    for other in range(1, classes):
        if scores[other] > scores[label]:
            second = scores[label]
            label = other
        elif scores[other] > second:
            second = scores[other]
    verdict[0] = label
    verdict[1] = confidences[min((scores[label] - second) // margin_step, CONFIDENCE_STEPS - 1)]
    verdict[2] = 0


def check_novelty(job: "Job") -> None:
    """Unknown if the winner has more than `limit` never-seen entries."""
    code, groups, width, tables, classes, limit, verdict = job
    label = verdict[0]
    step = _row_bytes(label, classes)
    at = _column(label, step, groups << width)
    nibble = 240 if label & 1 else 15
    for group in range(groups):
        if not tables[at + (group << width | code[group]) * step] & nibble:
            limit -= 1
    if limit < 0:
        verdict[2] = 1


def check_guard(job: "Job") -> None:
    """Unknown if more than `limit` features are outside their ranges."""
    features, count, guard, limit, verdict = job
    for index in range(count):
        if not signed(guard, 2 * index) <= features[index] <= signed(guard, 2 * index + 1):
            limit -= 1
    if limit < 0:
        verdict[2] = 1


def check_floor(job: "Job") -> None:
    """Unknown if the winner's leads over all the classes add up to less than its floor."""
    scores, classes, floors, verdict = job
    label = verdict[0]
    short = unsigned(floors, 2 * label) | unsigned(floors, 2 * label + 1) << 16
    for other in range(classes):
        short -= scores[label] - scores[other]
        if short <= 0:
            return
    verdict[2] = 1


def _row_bytes(label: int, classes: int) -> int:
    """Of the plane that holds this class."""
    pair = label >> 1
    pairs = (classes + 1) >> 1
    return 4 if pair < pairs & ~3 else 2 if pair < pairs & ~1 else 1


def _column(label: int, row_bytes: int, rows: int) -> int:
    """Where this class's byte of its plane's first row is."""
    within = (label >> 1) & (row_bytes - 1)
    return ((label >> 1) - within) * rows + within


def weigh_rows(job: "Job") -> None:
    """Each score becomes itself times `gain`, plus its bias, plus the values times its nibbles."""
    values, weights, count, biases, gain, scores, classes = job
    for label in range(classes):
        row_bytes = 4 if classes - (label & ~7) > 4 else 2
        at, shift = (label >> 3) * 4 * count + (label >> 1 & 3), 4 * (label & 1)
        total = biases[4 * label] | biases[4 * label + 1] << 8 | biases[4 * label + 2] << 16
        for index in range(count):
            total += values[index] * (weights[at] >> shift & 15)
            at += row_bytes
        scores[label] = scores[label] * gain + total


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
    _, _, _, rows, bias, post, reduced = job
    for row in range(rows):
        _multiply(job, row, unsigned(bias, 2 * row), signed(bias, 2 * row + 1))
        low, high = _product
        if post >= 16:
            reduced[row] = high >> (post - 16)
        else:
            high = max(-2 << post, min(high, 1 << post))  # beyond this it saturates anyway
            reduced[row] = max(-32768, min((high << (16 - post)) + (low >> post), 32767))


def count_bits(job: "Job") -> None:
    _, _, _, rows, dithers, shift, counts = job
    spread = max(0, shift - DITHER_SHIFT)
    for row in range(rows):
        dither = unsigned(dithers, row)
        low = (dither & (65535 >> spread)) << spread
        _multiply(job, row, low, dither >> (16 - spread))
        now = _product[shift >> 4] >> (shift & 15) & 1
        below = _product[(shift - 1) >> 4] >> ((shift - 1) & 15) & 1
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
        put(ranges, 2 * index, max(unsigned(ranges, 2 * index), 32767 - value))
        put(ranges, 2 * index + 1, max(unsigned(ranges, 2 * index + 1), 32768 + value))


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
    put(distances, 2 * slot, distance)
    put(distances, 2 * slot + 1, distance >> 16)
    for index in range(count):
        put(samples, slot * count + index, values[index])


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
    put(verdict, 3, min(least // small(units, state), LARGEST_ANOMALY))


def _multiply(job: "Job", row: int, low: int, high: int) -> None:
    """Set `_product` to row . values + low + 65536 * high, wrapped to 32 bits."""
    values, count, matrix, rows, _, _, _ = job
    top = row & ~3
    step = min(4, rows - top)
    at = top * count + (row & 3)
    for start in range(0, count, 128):
        for column in range(start, min(count, start + 128)):
            low += (matrix[at] - 128) * values[column]
            at += step
        high += low >> 16
        low &= 65535
    _product[0] = low
    _product[1] = ((high & 65535) ^ 32768) - 32768


def _precedes(samples: memoryview, one: int, other: int, values: "array[int]", count: int) -> bool:
    """Whether one slot's sample sorts before another's. Slot -1 holds `values`."""
    for index in range(count):
        first = signed(samples, one * count + index)
        second = values[index] if other < 0 else signed(samples, other * count + index)
        if first != second:
            return first < second
    return False
